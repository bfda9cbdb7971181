#!/usr/bin/env bash
# Install one of the three MMDetection stacks in a folder of its own and test on it:
#   tools/test_stack.sh default|compiled|onedl [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
stack=${1:?choose default, compiled or onedl}
prefix=${STACKS:-$PWD/work_dirs/stacks}/$stack
python=$prefix/bin/python

case $stack in
    default)
        python3 -m venv "$prefix"
        "$python" -m pip install --editable ".[mm,dev]"
        ;;
    compiled)
        [ -x "$python" ] || "${CONDA_TOOL:-micromamba}" create --yes --prefix "$prefix" --channel conda-forge \
            "mmcv=2.1.0=cpu*" mmdet torchvision "transformers<4.50" pip
        "$python" -m pip install --editable ".[dev]" "numpy<2" "setuptools<82"
        ;;
    onedl)
        python3 -m venv "$prefix"
        # onedl-mmcv has no wheel for current torch, so it is built without its ops.
        MMCV_WITH_OPS=0 "$python" -m pip install --editable ".[dev]" onedl-mmdetection onedl-mmengine onedl-mmcv
        ;;
    *)
        echo "unknown stack: $stack" >&2
        exit 2
        ;;
esac
"$prefix/bin/optibox" doctor
"$python" -m pytest "${@:2}"
