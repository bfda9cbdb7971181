"""ODVG lines, in their grounding and their detection form."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optibox_mm.errors import InputError
from optibox_mm.formats.fields import Region, checked_box, checked_phrase
from optibox_mm.formats.jsontext import read_json_lines, reading


def read_regions(path: Path) -> Iterator[Region]:
    for place, line in read_json_lines(path):
        with reading(place, "an ODVG line"):
            regions = list(_regions_of(line))
        yield from regions


def read_proposals(path: Path) -> dict[str, NDArray[np.float32]]:
    """Each image's (N, 4) boxes, in the file's order."""
    proposals = {}
    for place, line in read_json_lines(path):
        with reading(place, "an ODVG line"):
            if line["filename"] in proposals:
                raise InputError(f"a second line for {line['filename']}")
            boxes = [box for region in _regions_of(line) for box in region.members]
            proposals[line["filename"]] = np.array(boxes, np.float32).reshape(-1, 4)
    return proposals


def detection_line(image: str, boxes: Sequence[Sequence[float]]) -> dict[str, Any]:
    return {"filename": image, "detection": {"instances": [{"bbox": [round(v, 2) for v in box]} for box in boxes]}}


def _regions_of(line: dict[str, Any]) -> Iterator[Region]:
    if "detection" in line:
        named = [(instance.get("category"), instance["bbox"]) for instance in line["detection"]["instances"]]
    else:
        named = [(region["phrase"], region["bbox"]) for region in line["grounding"]["regions"]]
    for phrase, bbox in named:
        boxes = bbox if all(isinstance(box, list) for box in bbox) else [bbox]
        if boxes:
            text = checked_phrase(" ".join(phrase) if isinstance(phrase, list) else phrase)
            yield Region(line["filename"], text, tuple(checked_box(box, "bbox") for box in boxes))
