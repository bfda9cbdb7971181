"""What the commands that run a refiner share."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import optibox_mm
from optibox_mm.formats.native import Record

if TYPE_CHECKING:
    from optibox_mm import Refiner


def load_refiner(options: Namespace) -> "Refiner":
    encoders = {name: folder for name in ("image_encoder", "phrase_encoder") if (folder := getattr(options, name))}
    return optibox_mm.Refiner.from_pretrained(options.model, device=options.device, **encoders)


def refined_lines(refiner: "Refiner", image: Any, records: Sequence[Record], steps: int | None) -> list[dict[str, Any]]:
    """Refine one image's records, and return the lines to write."""
    result = refiner(image, [record.box for record in records], [record.phrase for record in records], steps=steps)
    lines = []
    for row, (record, box) in enumerate(zip(records, result.boxes.tolist(), strict=True)):
        # A box that was left alone keeps its own digits, not float32's.
        is_unchanged = np.array(record.box, np.float32).tolist() == box
        quality = None if result.quality is None else round(float(result.quality[row]), 3)
        lines.append(record.refined(record.fields["box"] if is_unchanged else [round(v, 2) for v in box], quality))
    return lines
