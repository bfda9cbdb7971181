"""Seconds an image and peak memory for `Refiner`, beside SAM 2.1 tiny (box, mask, box), from file to result.

python tools/benchmarks/speed.py CASES.jsonl --images DIR
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torchvision.ops import masks_to_boxes

from optibox_mm import Refiner
from optibox_mm.formats import native
from optibox_mm.formats.images import load_image
from optibox_mm.pretrained import load_pretrained

SAM = "facebook/sam2.1-hiera-tiny"
Job = tuple[Path, list[Any], list[str | None]]


def sam_refiner(device: torch.device) -> Callable[..., Any]:
    processor = load_pretrained(transformers.Sam2Processor, SAM)
    model = load_pretrained(transformers.Sam2Model, SAM).to(device)

    @torch.no_grad()
    def refine(path: Path, boxes: list[Any], _phrases: object) -> Any:
        inputs = processor(images=load_image(path), input_boxes=[boxes], return_tensors="pt").to(device)
        logits = model(**inputs, multimask_output=False).pred_masks
        masks = processor.post_process_masks(logits, inputs["original_sizes"])[0][:, 0]
        return masks_to_boxes(masks[masks.flatten(1).any(1)]).cpu()

    return refine


def read_jobs(cases: Path, folder: Path, boxes: int) -> list[Job]:
    """Each image with exactly ``boxes`` of its cases, repeated if it has fewer."""
    records, jobs = native.read_records(cases), []
    for image, positions in native.positions_by_image(records).items():
        own = [records[positions[count % len(positions)]] for count in range(boxes)]
        jobs.append((folder / image, [list(record.box) for record in own], [record.phrase for record in own]))
    return jobs


def seconds_an_image(refine: Callable[..., Any], jobs: Sequence[Job]) -> float:
    """The mean over all but the first job, which warms up."""
    refine(*jobs[0])
    start = time.perf_counter()
    for job in jobs[1:]:
        refine(*job)
    return (time.perf_counter() - start) / (len(jobs) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--images", type=Path, required=True)
    parser.add_argument("--model", default="default")
    parser.add_argument("--device")
    parser.add_argument("--boxes", type=int, default=5, help="boxes an image")
    parser.add_argument("--count", type=int, default=60, help="images to time the refiner on")
    parser.add_argument("--sam-count", type=int, default=6, help="images to time SAM on, or 0")
    options = parser.parse_args()

    jobs = read_jobs(options.cases, options.images, options.boxes)
    refiner = Refiner.from_pretrained(options.model, device=options.device)
    ours = seconds_an_image(refiner, jobs[: options.count + 1])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Refiner       {ours:.3f} s an image with {options.boxes} boxes; peak memory {peak:.2f} GB")
    if options.sam_count:
        theirs = seconds_an_image(sam_refiner(refiner.network.device), jobs[: options.sam_count + 1])
        print(f"SAM 2.1 tiny  {theirs:.3f} s an image: {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
