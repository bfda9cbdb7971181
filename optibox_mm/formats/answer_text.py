"""Finding the boxes in a language model's answer, however it was cut off or garbled."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
BOX_KEYS = ("bbox_2d", "bbox", "box_2d")
LABEL_KEY = "label"
# A key with its text, if text follows; a brace; or a list with no list inside it.
JSON_PART = re.compile(
    r"""\b(?P<key>\w{1,30})["']?\s{0,30}:\s{0,30}(?P<text>"(?:[^"\\]|\\.){0,2000}"|'[^'\n]{0,2000}')?"""
    r"|(?P<brace>[{}])|(?P<list>\[[^\[\]{}:]*\]?)"
)
_POINT = r"\(\s*-?[\d.]+\s*,\s*-?[\d.]+\s*\)"
QWEN_PART = re.compile(
    r"(?:<\|object_ref_start\|>|<ref>|<\|extra_0\|>)(?P<label>[^<]*)"
    rf"|(?P<whole>{_POINT}\s*,\s*{_POINT})|\(\s*\d+\s*(?:,[\d\s.,()]*|$)"
)
LOCATIONS = re.compile(r"(?:<loc_?\d*>?)+")
LOCATION = re.compile(r"<loc_?\d*>?")
TAG = re.compile(r"<[^<>]*>?")


class Found(NamedTuple):
    """Where a box's numbers stand in the text. It is whole if nothing was cut off, whatever their count."""

    label: str | None
    spans: list[tuple[int, int]]
    is_whole: bool


def in_json(text: str) -> Iterator[Found]:
    """``{"bbox_2d": [...], "label": "..."}`` anywhere in the text. A JSON parser would lose all to one fault."""
    boxes: list[tuple[int, Found]] = []
    labels: list[str | None] = []
    key, keys_seen = None, 0
    for part in JSON_PART.finditer(text):
        if part["key"]:
            key = part["key"]
            keys_seen += key in BOX_KEYS
            if key == LABEL_KEY:
                labels.append(part["text"] and _unquoted(part["text"]))
        elif part["brace"]:
            yield from _labelled(boxes, labels, keys_seen)
            boxes, labels, key, keys_seen = [], [], None, 0
        elif key in BOX_KEYS and not _holds_no_box(part, text):
            boxes.append((keys_seen - 1, Found(None, _numbers(part), part["list"].endswith("]"))))
    yield from _labelled(boxes, labels, keys_seen)


def _holds_no_box(part: re.Match[str], text: str) -> bool:
    """An empty list, or the opening of a list of boxes."""
    inside = part["list"][1:].strip()
    return inside == "]" or (not inside and text.startswith("[", part.end()))


def _labelled(boxes: list[tuple[int, Found]], labels: list[str | None], keys: int) -> Iterator[Found]:
    """Where one object repeats its keys, labels pair with boxes in order. An object cut off may lack its last."""
    for position, found in boxes:
        is_paired = position < len(labels) and keys - len(labels) in (0, 1)
        yield found._replace(label=labels[position] if is_paired else None)


def _unquoted(text: str) -> str:
    with suppress(ValueError):
        return json.loads(text, strict=False)
    return text[1:-1]


def in_qwen(text: str) -> Iterator[Found]:
    """JSON, or ``(x1,y1),(x2,y2)`` after a tagged label. Decoding often strips the tags."""
    if any(key in text for key in BOX_KEYS):
        yield from in_json(text)
        return
    label = None
    for part in QWEN_PART.finditer(text):
        if part["label"] is not None:
            label = part["label"]
        else:
            yield Found(label, _numbers(part), bool(part["whole"]))


def in_florence(text: str) -> Iterator[Found]:
    """A label, then location tokens in fours."""
    start = 0
    for run in LOCATIONS.finditer(text):
        yield from _in_fours(run, TAG.sub("", text[start : run.start()]))
        start = run.end()


def in_paligemma(text: str) -> Iterator[Found]:
    """Four location tokens, perhaps mask tokens, then the label up to a semicolon."""
    runs = list(LOCATIONS.finditer(text))
    for run, end in zip(runs, [*(later.start() for later in runs[1:]), len(text)], strict=False):
        yield from _in_fours(run, TAG.sub("", text[run.end() : end]).partition(";")[0])


def _in_fours(run: re.Match[str], label: str) -> Iterator[Found]:
    tokens = list(LOCATION.finditer(run.string, *run.span()))
    for start in range(0, len(tokens), 4):
        own = tokens[start : start + 4]
        yield Found(label, [span for token in own for span in _numbers(token)], all(t[0][-1] == ">" for t in own))


def _numbers(part: re.Match[str]) -> list[tuple[int, int]]:
    return [number.span() for number in NUMBER.finditer(part.string, *part.span())]
