#!/usr/bin/env bash
# tools/train.py on several GPUs or machines: tools/dist_train.sh CONFIG GPUS [OPTIONS]
exec bash "$(dirname "$0")/torchrun.sh" "$2" train "$1" "${@:3}"
