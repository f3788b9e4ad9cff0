# Sourced by `run` and `test`. Sets $root and $python, and defines `install`.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python="$root/.venv/bin/python"

# The pins and tensorflow-addons need Python 3.11, so that comes first.
find_python() {
    for candidate in "${PYTHON:-}" python3.11 python3 python; do
        if [ -n "$candidate" ] &&
            "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "benchfw needs Python 3.11 or later; install it, or set PYTHON to its path" >&2
    return 1
}

# install NAME PIP_ARGUMENT...: install into .venv, unless that was done with these same files.
install() {
    local stamp="$root/.venv/installed-$1" wanted base
    shift
    wanted=$({ echo "$root $*"; cat "$root/setup.cfg" "$root"/scripts/*.txt; } | cksum)
    if [ -x "$python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    echo "benchfw: installing into .venv; the first time, this takes a few minutes" >&2
    if ! "$python" -m pip --version >/dev/null 2>&1; then
        base=$(find_python)
        "$base" -m venv --clear "$root/.venv"
    fi
    (cd "$root" && "$python" -m pip install -qq --constraint scripts/constraints.txt "$@") >&2
    echo "$wanted" >"$stamp"
}
