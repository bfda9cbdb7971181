"""Refining every box of a document, an image at a time."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from optibox_mm import Refiner, __version__
from optibox_mm.bulk.progress import Progress
from optibox_mm.errors import InputError
from optibox_mm.formats.document import Document, Entry
from optibox_mm.formats.fields import Box, checked_box
from optibox_mm.formats.frames import Geometry, from_pixels, in_pixels, read_geometry_and_pixels
from optibox_mm.pretrained import weights_digest
from optibox_mm.refiner.folder import describe


class Change(NamedTuple):
    """An entry's box before and after, in the pixels of the upright image."""

    entry: Entry
    before: Box
    after: Box


class Picture(NamedTuple):
    geometry: Geometry
    digest: bytes
    pixels: Any


def refine_document(document: Document, refiner: Refiner, progress: Progress, steps: int | None) -> list[Change]:
    """Set each entry's ``new_box`` and ``quality``. Images that cannot be read join the document's problems."""
    model = weights_digest(refiner, json.dumps([__version__, describe(refiner.network), steps]))
    groups, changes = document.by_image(), []
    for entries, reading in zip(tqdm(groups.values(), unit="image", disable=None), _read_ahead(groups), strict=True):
        try:
            picture = reading.result()
        except InputError as error:
            document.problems.append(f"{entries[0].place}: {error}")
            continue
        placed = in_pixels(entries, picture.geometry, document.problems)
        boxes, phrases = [box for _, box in placed], [entry.phrase for entry, _ in placed]
        key = hashlib.sha256(model + picture.digest + json.dumps([boxes, phrases]).encode()).digest()
        if (results := progress.get(key)) is None:
            progress.put(key, results := refined_boxes(refiner, picture.pixels, boxes, phrases, steps))
        for (entry, before), (box, quality) in zip(placed, results, strict=True):
            after = checked_box(box) if box else before
            entry.new_box, entry.quality = from_pixels(after, entry, picture.geometry) if box else None, quality
            changes.append(Change(entry, before, after))
    return changes


def refined_boxes(
    refiner: Refiner, image: Any, boxes: list[Any], phrases: list[str | None], steps: int | None
) -> list[tuple[list[float] | None, float | None]]:
    """Each new box, or None for one that was left alone and so must keep its own digits, and its quality."""
    result = refiner(image, boxes, phrases, steps=steps)
    qualities = [None] * len(boxes) if result.quality is None else result.quality.tolist()
    pairs = zip(np.array(boxes, np.float32).tolist(), result.boxes.tolist(), strict=True)
    return list(zip((None if old == new else new for old, new in pairs), qualities, strict=True))


def _read_ahead(paths: Iterable[Path]) -> Iterator[Future[Picture]]:
    """Decode the next image while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        for current, _ in pairwise(chain((pool.submit(_read, path) for path in paths), [Future()])):
            yield current


def _read(path: Path) -> Picture:
    geometry, pixels = read_geometry_and_pixels(path)
    return Picture(geometry, hashlib.sha256(path.read_bytes()).digest(), pixels)
