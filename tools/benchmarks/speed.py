"""Time every interface from file to result, each beside its rival in the same run."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

import torch
from workloads import Bench, jobs_of, made_jobs, random_models

from optibox_mm.cli import one_line_messages
from optibox_mm.nn.devices import choose_device
from optibox_mm.nn.precision import has_fast_half

# Each table's module. Only the second needs MMDetection.
TABLES = dict.fromkeys(("single_calls", "batches", "exported", "commands"), "time_refiner")
TABLES |= dict.fromkeys(("detectors", "grounders", "training_steps"), "time_models")
TABLES |= dict.fromkeys(("overheads", "labelling"), "time_jobs")


@one_line_messages()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="?", help="native lines; by default random boxes on sample photos")
    parser.add_argument("--images", type=Path, help="the folder that image names start from; by default the file's")
    parser.add_argument("--only", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--device")
    parser.add_argument("--repeats", type=float, default=1.0, help="multiplies the number of images in every row")
    parser.add_argument("--random-weights", action="store_true", help="build the frozen models, and download nothing")
    options = parser.parse_args()

    device = choose_device(options.device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{hardware}, {'bfloat16' if has_fast_half(device) else 'float32'}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sources = (
            jobs_of(options.cases, options.images or options.cases.parent) if options.cases else made_jobs(scratch)
        )
        bench = Bench(
            device, scratch, sources, random_models(scratch) if options.random_weights else {}, options.repeats
        )
        for table in options.only:
            for number, row in enumerate(getattr(import_module(TABLES[table]), table)(bench)):
                line = f"| {' | '.join(row)} |"
                print(line if number else f"\n{line}\n|{' --- |' * len(row)}", flush=True)


if __name__ == "__main__":
    main()
