# Sourced by the other scripts: `use_venv EXTRAS` makes .venv if need be, and puts it on PATH.
# PYTHON chooses the interpreter, and MUSUM_VENV another folder.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Modules are compiled when first imported, and only once.
unset PYTHONDONTWRITEBYTECODE

use_venv() {
    local venv=${MUSUM_VENV:-$root/.venv}
    local stamp=$venv/installed-${1:-base}
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing musum-stream${1:+[$1]} in $venv" >&2
        install_in "$venv" --editable "$root${1:+[$1]}"
        # Every extra brings the base with it.
        tee "$stamp" "$venv/installed-base" <"$root/pyproject.toml" >/dev/null
    fi
    export PATH=$venv/bin:$PATH
}

install_in() {
    if command -v uv >/dev/null; then
        # uv takes seconds where pip takes minutes, but does not read pip's settings.
        uv pip install --quiet --python "$1" ${PIP_FIND_LINKS:+--find-links "$PIP_FIND_LINKS"} "${@:2}"
    else
        "$1/bin/python" -m pip install --quiet --no-compile "${@:2}"
    fi
}
