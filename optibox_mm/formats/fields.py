"""The values that every format holds, and their checks."""

import reprlib
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

from optibox_mm.errors import InputError

Box = tuple[float, float, float, float]
# Far beyond any image; float32 arithmetic on larger values would overflow or lose whole pixels.
MAX_COORDINATE = 1e7


class Region(NamedTuple):
    """An annotated phrase: one pixel xyxy box for each object that it names."""

    image: str
    phrase: str | None
    members: tuple[Box, ...]
    caption: str | None = None

    @property
    def box(self) -> Box:
        """The smallest box around all the members."""
        x1, y1, x2, y2 = zip(*self.members, strict=True)
        return min(x1), min(y1), max(x2), max(y2)


def checked_numbers(value: Any, name: str = "box") -> Box:
    """Return ``value`` as four finite floats. Numbers may be quoted, as files converted from tables have them."""
    try:
        if not isinstance(value, list | tuple) or any(isinstance(number, bool) for number in value):
            raise TypeError
        first, second, third, fourth = map(float, value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be four numbers, not {reprlib.repr(value)}") from None
    numbers = first, second, third, fourth
    if not all(abs(number) <= MAX_COORDINATE for number in numbers):
        raise InputError(f"{name} {reprlib.repr(value)} must be finite and within ±{MAX_COORDINATE:,.0f}")
    return numbers


def checked_box(value: Any, name: str = "box") -> Box:
    """Return ``value`` as an xyxy box."""
    x1, y1, x2, y2 = box = checked_numbers(value, name)
    if x2 < x1 or y2 < y1:
        raise InputError(f"{name} {list(value)} ends before it starts; boxes are [x1, y1, x2, y2], not [x, y, w, h]")
    return box


def checked_xywh(value: Any, name: str = "bbox") -> Box:
    """Return a corner, a width and a height as an xyxy box."""
    x, y, width, height = checked_numbers(value, name)
    if width < 0 or height < 0:
        raise InputError(f"{name} {list(value)} is [x, y, w, h], so its width and height cannot be negative")
    return checked_box([x, y, x + width, y + height], name)


def checked_centred(value: Any, name: str = "box") -> Box:
    """Return a centre, a width and a height as an xyxy box."""
    x, y, width, height = checked_numbers(value, name)
    if width < 0 or height < 0:
        raise InputError(f"{name} {list(value)} is a centre and a size, so its width and height cannot be negative")
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def as_xywh(box: Box) -> Box:
    return box[0], box[1], box[2] - box[0], box[3] - box[1]


def as_centred(box: Box) -> Box:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]


def rounded(values: Iterable[float], digits: int = 2) -> list[float]:
    # Adding zero turns -0.0 into 0.0.
    return [round(value, digits) + 0.0 for value in values]


def whole(box: Iterable[float]) -> Box:
    """Round to integers, without letting a thin box vanish."""
    x1, y1, x2, y2 = map(round, box)
    x1, y1 = max(0, min(x1, x2 - 1)), max(0, min(y1, y2 - 1))
    return x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)


def refuse_fractions(boxes: list[Box]) -> None:
    """Boxes that should be pixels are refused if they can only be shares of the image."""
    # A corner plus a size may reach 2.
    if all(max(box) <= 2 for box in boxes) and not all(value.is_integer() for box in boxes for value in box):
        raise InputError(
            "no coordinate is above 1, so these look like fractions of the image, as YOLO labels and Grounding DINO's "
            "answers are; give pixels"
        )


def id_key(value: Any) -> str:
    """One id may be written 7, 7.0 or "7", even within a file."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def checked_image(value: Any) -> str:
    if not (isinstance(value, str) and value) or "\0" in value:
        raise InputError(f"image must be a file name, not {reprlib.repr(value)}")
    # A file made on Windows may name folders with backslashes.
    return value.replace("\\", "/")


def checked_phrase(value: Any) -> str | None:
    """Return the phrase with single, plain spaces, or None for a missing or blank one."""
    if value is None:
        return None
    if not isinstance(value, str):
        raise InputError(f"a phrase must be text or null, not {reprlib.repr(value)}")
    # JSON can spell half a surrogate pair, which no tokenizer accepts.
    return " ".join(unicodedata.normalize("NFC", value.encode(errors="replace").decode()).split()) or None
