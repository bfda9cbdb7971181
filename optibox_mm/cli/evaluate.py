"""``optibox eval``"""

import json
from argparse import Namespace
from pathlib import Path

from optibox_mm.errors import InputError
from optibox_mm.formats.native import Record, read_records
from optibox_mm.scoring import CHANGE_MARGIN, paired_iou, score


def run(options: Namespace) -> None:
    cases = read_records(options.cases)
    if not cases:
        raise InputError(f"{options.cases} holds no boxes to score")
    refined = _read_counterparts(options.refined, cases) if options.refined else cases
    truths = [case.other_box("truth") for case in cases]
    # A refined file on its own remembers where each box began.
    before = [c.other_box("input_box") if refined is cases and "input_box" in c.fields else c.box for c in cases]
    scores = score(paired_iou(before, truths), paired_iou([record.box for record in refined], truths))
    print(json.dumps(scores) if options.json else _table(scores))


def _read_counterparts(path: Path, cases: list[Record]) -> list[Record]:
    refined = read_records(path)
    if len(refined) != len(cases):
        raise InputError(f"{path} holds {len(refined)} boxes for {len(cases)} cases")
    for case, record in zip(cases, refined, strict=True):
        if record.image != case.image or (record.phrase and case.phrase and record.phrase != case.phrase):
            raise InputError(f"{record.place}: not the image and phrase of {case.place}; the order must be the same")
    return refined


def _table(scores: dict[str, float]) -> str:
    rows = [f"{scores['boxes']} boxes", f"{'':9}{'before':>8}{'after':>8}{'change':>8}"]
    for name in (name for name in scores if f"{name}_before" in scores):
        before, after = scores[f"{name}_before"], scores[name]
        rows.append(f"{name:9}{before:8.1f}{after:8.1f}{after - before:+8.1f}")
    rows.append(f"{scores['better']:.1f}% better and {scores['worse']:.1f}% worse, by more than {CHANGE_MARGIN} IoU")
    return "\n".join(rows)
