"""ODVG lines, in their grounding and their detection form."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from optibox_mm.formats.fields import Region, checked_box, checked_phrase
from optibox_mm.formats.jsontext import read_json_lines, reading


def read_regions(path: Path) -> Iterator[Region]:
    for place, line in read_json_lines(path):
        with reading(place, "an ODVG line"):
            regions = list(_regions_of(line))
        yield from regions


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
