name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Every test on Linux
    runs-on: ubuntu-latest
    container:
      image: python:3.11-bookworm # .ci/run installs Debian's packages
      options: --init # or the processes that tests leave without a parent would never go
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  quick:
    name: Quick tests on ${{ matrix.os }}, Python ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - run: git config --global core.autocrlf false # tests compare files byte for byte
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'macOS'
        run: brew install ffmpeg sox
      - if: runner.os == 'Windows'
        run: choco install ffmpeg --no-progress
      - run: python -m pip install --editable ".[test-quick]"
      - run: python -m pytest -m "not slow"
