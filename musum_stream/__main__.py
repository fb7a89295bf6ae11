"""The `musum` command, also `python -m musum_stream`."""

import os


def main() -> None:
    # Before numpy loads: OpenBLAS would start a thread for each core, and we use none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from musum_stream.cli.app import run

    run()


if __name__ == "__main__":
    main()
