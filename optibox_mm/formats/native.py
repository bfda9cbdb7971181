"""The native JSON Lines: ``{"image": "a.jpg", "phrase": "a dog", "box": [x1, y1, x2, y2]}``, one box a line."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optibox_mm.errors import InputError
from optibox_mm.files import written_whole
from optibox_mm.formats.fields import Box, checked_box, checked_phrase
from optibox_mm.formats.jsontext import read_json_lines, reading


@dataclass(frozen=True, slots=True)
class Record:
    """One line. ``fields`` is the line as it was read, unknown keys included."""

    place: str
    image: str
    phrase: str | None
    box: Box
    fields: dict[str, Any]

    def other_box(self, name: str) -> Box:
        """A further box on the line, such as ``truth`` or ``input_box``."""
        with reading(self.place, f"a record with {name}"):
            return checked_box(self.fields[name], name)

    def refined(self, box: Sequence[float], quality: float | None) -> dict[str, Any]:
        """The line to write for this record once it has a new box."""
        return {**self.fields, "box": list(box), "input_box": self.fields["box"], "quality": quality}


def parse_record(place: str, fields: dict[str, Any]) -> Record:
    with reading(place, "a record with image and box"):
        image = fields["image"]
        if not (isinstance(image, str) and image):
            raise InputError(f"image must be a file name, not {image!r}")
        # Any other missing key is an error, but a misspelt phrase would be dropped in silence.
        if "phrase" not in fields and (near := [key for key in fields if key.strip().lower() == "phrase"]):
            raise InputError(f"the key {near[0]!r} must be spelt 'phrase'")
        # A file made on Windows may name folders with backslashes.
        path = image.replace("\\", "/")
        return Record(place, path, checked_phrase(fields.get("phrase")), checked_box(fields["box"]), fields)


def read_records(path: Path) -> list[Record]:
    records = [parse_record(place, fields) for place, fields in read_json_lines(path)]
    values = [value for record in records for value in record.box]
    if values and max(values) <= 1 and not all(value.is_integer() for value in values):
        raise InputError(f"{path}: no coordinate is above 1, so these look like fractions of the image; use pixels")
    return records


def write_lines(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    # backslashreplace writes a lone surrogate back as the JSON escape that it came from.
    with written_whole(path) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def positions_by_image(records: Sequence[Record]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, record in enumerate(records):
        positions[record.image].append(position)
    return dict(positions)
