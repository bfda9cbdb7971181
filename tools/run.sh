#!/usr/bin/env bash
# Set up .venv if it lacks what is asked for, then run a command in it.
#   tools/run.sh optibox demo      the plain install
#   tools/run.sh pytest            any other command also gets MMDetection and the development tools
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=${VENV:-$root/.venv}
if [ "${1:?give a command, such as: optibox demo}" = optibox ]; then extras=""; else extras="[mm,dev]"; fi

[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
stamp="$venv/installed$extras"
if ! [ "$stamp" -nt "$root/pyproject.toml" ]; then
    "$venv/bin/pip" install --editable "$root$extras" >&2
    touch "$stamp"
fi
PATH="$venv/bin:$PATH" PYTHON="$venv/bin/python" exec "$@"
