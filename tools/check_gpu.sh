#!/usr/bin/env bash
# The CUDA tests, then the speed benchmark on the GPU. It downloads no model. Arguments go to the benchmark.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python}
"$python" -c "import torch; torch.zeros(1, device='cuda')"
"$python" -m pytest -k cuda -m "not hub"
"$python" tools/benchmarks/speed.py --device cuda --random-weights --repeats 5 "$@"
