"""Timings of `Refiner` and the command."""

import json
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from sam import RandomMobileSam, SamRefiner
from tokenizers import Tokenizer
from workloads import Bench, Job, Rows, duration

from optibox_mm import Refiner
from optibox_mm.formats import native
from optibox_mm.io.images import load_image
from optibox_mm.jobs.refine import IMAGES_PER_BATCH
from optibox_mm.refiner.folder import TIGHTENING_PRESETS

COMMAND = "from optibox_mm.cli import main; main()"
ONE_CALL = """
import json, sys, optibox_mm
options, *job = json.loads(sys.argv[1])
optibox_mm.Refiner.from_pretrained(**options)(*job)
"""
# The peak that wait4 reports for a child is never below its parent's size.
PRINT_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
# The image, its boxes, and how many images the quick and the slow contenders are timed on.
LOADS = [
    ("thumbnail", 5, 20, 2),
    ("photo", 1, 20, 2),
    ("photo", 5, 60, 5),
    ("photo", 100, 4, 2),
    ("24 MP", 5, 4, 2),
]


def single_calls(bench: Bench) -> Rows:
    yield ["image", "boxes", "SAM 2.1 tiny", "MobileSAM", *(f"`{name}`" for name in TIGHTENING_PRESETS)]
    rivals = SamRefiner(bench.device, name=bench.sam), RandomMobileSam(bench.device)
    refiners = {name: Refiner.from_pretrained(name, device=bench.device) for name in TIGHTENING_PRESETS}
    for size, boxes, count, slow_count in LOADS:
        jobs, few = bench.jobs(count, boxes, size), bench.jobs(slow_count, boxes, size)
        sam, mobile_sam = (bench.seconds(rival, few) for rival in rivals)
        ours = (bench.seconds(refiner, few if name == "precise" else jobs) for name, refiner in refiners.items())
        compared = (f"{duration(seconds)}, {sam / seconds:.1f}×" for seconds in (mobile_sam, *ours))
        yield [size, str(boxes), duration(sam), *compared]


def batches(bench: Bench) -> Rows:
    yield ["decoded images a call, with 5 boxes each", "time an image", "images a second"]
    refiner = Refiner.from_pretrained(device=bench.device)
    for size in (1, IMAGES_PER_BATCH[bench.device.type]):
        jobs = [(load_image(job.image), *job[1:]) for job in islice(cycle(bench.jobs(60, 5)), max(60, 8 * size))]
        calls = [list(zip(*jobs[start : start + size], strict=True)) for start in range(0, len(jobs), size)]
        seconds = bench.seconds(refiner.refine_batch, calls) / size
        yield [str(size), duration(seconds), f"{1 / seconds:.0f}"]


def exported(bench: Bench) -> Rows:
    """On the processor, whatever the device."""
    import onnxruntime

    from optibox_mm.refiner.export.graph import onnx_model

    yield ["boxes", "`Refiner` in float32", "its ONNX file"]
    refiner, options = Refiner.from_pretrained(device="cpu", full_precision=True), onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(onnx_model(refiner.network).SerializeToString(), options)
    tokenizer = Tokenizer.from_str(session.get_modelmeta().custom_metadata_map["tokenizer"])

    def run(image: Path, boxes: list[list[float]], phrases: list[str | None]) -> None:
        tokens = tokenizer.encode_batch([phrase or "" for phrase in phrases])
        ids, mask = np.array([[phrase.ids, phrase.attention_mask] for phrase in tokens], np.int64).swapaxes(0, 1)
        pixels, corners = load_image(image), np.array(boxes, np.float32)
        session.run(None, dict(image=pixels, boxes=corners, input_ids=ids, attention_mask=mask))

    for boxes, count in ((1, 20), (5, 20), (100, 4)):
        jobs = bench.jobs(count, boxes)
        yield [str(boxes), *(duration(bench.seconds(call, jobs)) for call in (refiner, run))]


def commands(bench: Bench) -> Rows:
    yield ["new process", "time", "beside", "peak memory"]
    yield ["`optibox --help`", duration(_process(COMMAND, "--help")[0]), "", ""]
    job = bench.jobs(1, 1)[0]
    arguments = json.dumps([dict(device=str(bench.device)), str(job.image), *job[1:]])
    starts = [(_process("import torch"), _refine(bench, [job]), _process(ONE_CALL, arguments)) for _ in range(3)]
    (libraries, _), (first, memory), (call, call_memory) = map(min, zip(*starts, strict=True))
    beside = f"importing torch: {duration(libraries)}"
    yield ["`optibox refine`, one box", duration(first), beside, memory]
    yield ["`Refiner`, one box", duration(call), beside, call_memory]

    jobs = bench.jobs(300, 5)
    refiner = Refiner.from_pretrained(device=bench.device)
    alone = bench.seconds(refiner, [(load_image(job.image), *job[1:]) for job in jobs[:301]])
    seconds, memory = _refine(bench, jobs)
    further = duration((seconds - first) / (len(jobs) - 1))
    yield [f"{len(jobs)} photos with 5 boxes", f"{further} a photo", f"the model alone: {duration(alone)}", memory]
    seconds, memory = _refine(bench, bench.jobs(1, 1000, "24 MP")[:1])
    yield ["1,000 boxes on a 24 MP photo", duration(seconds), "", memory]


def _refine(bench: Bench, jobs: list[Job]) -> tuple[float, str]:
    """On links to the images, so that no two share a result."""
    folder, lines = bench.scratch / f"job-{time.monotonic_ns()}", []
    folder.mkdir()
    for number, job in enumerate(jobs):
        (folder / f"{number}.jpg").symlink_to(job.image)
        lines += [dict(image=f"{number}.jpg", box=box, phrase=text) for box, text in zip(*job[1:], strict=True)]
    native.write_lines(folder / "in.jsonl", lines)
    return _process(COMMAND, "refine", folder / "in.jsonl", "--out", folder / "out.jsonl", f"--device={bench.device}")


def _process(code: str, *arguments: str | Path) -> tuple[float, str]:
    """The time and the peak memory of a new Python process, on Linux."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", PRINT_PEAK + code, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, f"{int(done.stdout.partition('VmHWM:')[2].split()[0]) * 1024 / 1e9:.2f} GB"
