"""Train the default refiner on clean data, from a data root to a folder. Run it again to continue after a stop."""

import argparse
import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
import torch
from batches import Batches
from cases import write_cases
from detect import with_detections
from generate import made_scenes
from plans import PLANS
from segment import with_masks
from sources import Photo, read_photos
from splits import write_splits
from training import train

from optibox_mm.cli import one_line_messages
from optibox_mm.cli.arguments import DEFAULT_DETECTOR
from optibox_mm.errors import InputError
from optibox_mm.formats import native
from optibox_mm.io.weight_folders import save_folder
from optibox_mm.io.writing import check_output_folder
from optibox_mm.nn.devices import choose_device
from optibox_mm.nn.zero_shot import ZeroShotDetector
from optibox_mm.refiner.default.close_up.sam_start import load_sam
from optibox_mm.refiner.default.network import Tightener, TightenerSettings
from optibox_mm.refiner.folder import describe, fitted

# The files whose relative errors are replayed, and how often each counts. The last two hold published predictions.
ERROR_FILES = {"coco_train.owlvit": 40, "coco_choose.models": 1, "refcoco_val.models": 1}
# Chosen on validation cases, with the processor plan's weights; docs/weights.md has the figures.
SETTINGS: dict[str, Any] = {"steps": 1, "resolution": 96, "small_crops": True, "min_gain": 0.0, "robust": True}
ADJUSTABLE = "batch_size", "generated"


@one_line_messages()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root, laid out as in docs/weights.md")
    parser.add_argument("out", type=Path, help="the refiner folder to create")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/recipe"), help="keeps masks and checkpoints")
    parser.add_argument("--plan", choices=list(PLANS), default="processor")
    parser.add_argument("--iterations", type=int, help="shared among the plan's runs")
    for name in ADJUSTABLE:
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, help="replaces the plan's")
    parser.add_argument("--most-images", type=int, default=5000, help="of COCO's, when the split is written")
    parser.add_argument("--device", help="it holds all the pixels")
    options = parser.parse_args()
    changes = {name: value for name in ADJUSTABLE if (value := getattr(options, name)) is not None}
    plan = replace(PLANS[options.plan], **changes)
    plan = plan.with_iterations(options.iterations) if options.iterations else plan
    check_output_folder(options.out)
    # OpenCV's threads would not survive the fork of the scene makers.
    cv2.setNumThreads(0)

    device = choose_device(options.device)
    write_splits(options.data, options.most_images)
    photos = read_photos(options.data)
    write_cases(options.data, device)
    torch.manual_seed(0)
    network = Tightener(TightenerSettings(**SETTINGS))
    network.init_weights()
    sam = str(network.settings.close_up_init) if "segmented" in plan.shares else None
    photos = _with_model_labels(photos, sam, device, options.work_dir)
    network.to(device)
    batches = Batches(made_scenes(photos, plan.generated), plan.shares, _errors(options.data), network.phrase_encoder)

    for count, run in enumerate(plan.runs, 1):
        # A run starts again if the data, or the plan up to it, has changed.
        history = json.dumps([asdict(replace(plan, runs=plan.runs[:count])), batches.truths.tolist()])
        checkpoint = options.work_dir / f"{hashlib.sha256(history.encode()).hexdigest()[:12]}.pth"
        train(network.close_up, batches, plan, run, checkpoint)
    result = Tightener(replace(network.settings, depth=plan.runs[-1].depth))
    save_folder(options.out, describe(result), fitted(network.state_dict(), result), bits=8)
    print(f"Wrote {options.out}")


def _with_model_labels(photos: list[Photo], sam: str | None, device: torch.device, work_dir: Path) -> list[Photo]:
    detector = ZeroShotDetector(DEFAULT_DETECTOR).to(device)
    if sam:
        photos = with_masks(photos, load_sam(sam).to(device), detector, work_dir)
    return with_detections(photos, detector, work_dir)


def _errors(data: Path) -> torch.Tensor:
    files = [
        path
        for name, times in ERROR_FILES.items()
        if (path := data / f"cases/{name}.jsonl").exists()
        for _ in range(times)
    ]
    if not files:
        raise InputError(f"{data}/cases has no detector's errors to replay, since no COCO split gave any")
    return torch.tensor(
        [[record.box, record.other_box("truth")] for path in files for record in native.read_records(path)]
    )


if __name__ == "__main__":
    main()
