"""Accuracy on the whole case files: SAM 2.1 tiny, our presets, and the default with one thing changed."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from suite import SEARCHING, Contender, Outcome, contender_of, headline, read_suite, run, suite_parser

from optibox_mm import Refiner
from optibox_mm.cli import one_line_messages
from optibox_mm.io.tables import table
from optibox_mm.nn.devices import choose_device
from optibox_mm.refiner.folder import TIGHTENING_PRESETS

Results = dict[str, dict[str, Outcome]]
# Each changes the settings of --model, or names another refiner.
VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"name": name} for name in TIGHTENING_PRESETS},
    "default": {},
    "two steps": {"steps": 2},
    "min_gain=-1": {"min_gain": -1.0},
    "min_gain=0.05": {"min_gain": 0.05},
    "ratings": {"steps": 0},
    "float32": {"full_precision": True},
    "search": {"search": True},
}
# COCO's limits on a true box's area.
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}


@one_line_messages()
def main() -> None:
    parser = suite_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=["sam", *VARIANTS], default=["sam", *TIGHTENING_PRESETS])
    options, results = parser.parse_args(), {}
    for name in options.only:
        suite = read_suite(options.data, SEARCHING if name == "search" else options.cases)
        contender = (
            _sam()
            if name == "sam"
            else contender_of(Refiner.from_pretrained(**{"name": options.model} | VARIANTS[name]))
        )
        results[name] = run(contender, suite, options.data, options.work_dir)
    print(_headlines(results), _by_size(results), _calibration(results), _rounding(results), sep="\n")


def _sam() -> Contender:
    from sam import SamRefiner

    sam = SamRefiner(choose_device(None))
    return Contender(
        hashlib.sha256(Path(__file__).with_name("sam.py").read_bytes()).digest(),
        lambda pixels, cases: [[*box, np.nan] for box in sam(pixels, [case["box"] for case in cases]).tolist()],
        reads=("box",),
    )


def _headlines(results: Results) -> str:
    rows = []
    for name in dict.fromkeys(name for outcomes in results.values() for name in outcomes):
        found = [outcomes.get(name) for outcomes in results.values()]
        rows.append([name, *(headline(name, outcome, with_interval=True) if outcome else "" for outcome in found)])
        groups = [outcome.groups() if outcome else {} for outcome in found]
        for group in () if ":" in name else [group for group in max(groups, key=len) if group]:
            rows.append([f"- {group}", *(headline(name, parts[group]) if parts else "" for parts in groups)])
    return table("Gain in mAcc; Acc@0.5 from shifted boxes; mean IoU from true ones", ["", *results], rows)


def _by_size(results: Results) -> str:
    def gains(outcome: Outcome) -> str:
        truths = np.array([case["truth"] for case in outcome.cases])
        areas = (truths[:, 2:] - truths[:, :2]).prod(1)
        return " / ".join(
            f"{outcome.gains[(low <= areas) & (areas < high)].mean():+.1f}" for low, high in SIZES.values()
        )

    rows = [
        [name, *(gains(outcomes[name]) if name in outcomes else "" for outcomes in results.values())]
        for name in ("coco_val.owlvit", "coco_val.detr")
    ]
    return table(f"Gain in mAcc for {' / '.join(SIZES)} objects", ["", *results], rows)


def _calibration(results: Results) -> str:
    rows = []
    for name, outcomes in results.items():
        if name != "sam" and {"unseen.true", "unseen.rough"} <= outcomes.keys():
            true, rough = outcomes["unseen.true"], outcomes["unseen.rough"]
            errors = [np.abs(outcome.quality - outcome.ious).mean() for outcome in (true, rough)]
            rows.append(
                [name, *(f"{value:.3f}" for value in (*errors, (true.quality[:, None] > rough.quality).mean()))]
            )
    return table(
        "Quality on the unseen sets", ["", "error, true boxes", "error, rough boxes", "AUC, true over rough"], rows
    )


def _rounding(results: Results) -> str:
    if not {"default", "float32"} <= results.keys():
        return ""
    gaps = [
        np.abs(outcome.boxes - results["float32"][name].boxes).max(1) for name, outcome in results["default"].items()
    ]
    return f"{(np.concatenate(gaps) > 1).mean():.2%} of the boxes are over 1 px from those of float32"


if __name__ == "__main__":
    main()
