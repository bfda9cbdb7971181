#!/usr/bin/env bash
# tools/test.py on several GPUs or machines: tools/dist_test.sh CONFIG CHECKPOINT GPUS [OPTIONS]
exec bash "$(dirname "$0")/torchrun.sh" "$3" test "$1" ${2:+"$2"} "${@:4}"
