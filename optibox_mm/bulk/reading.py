"""Decoding the next batch of images while the caller works on this one."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from optibox_mm.errors import InputError
from optibox_mm.formats.frames import Geometry, read_geometry_and_pixels
from optibox_mm.formats.images import opened_image

# A batch ends once it holds this many pixels for each image that it has room for, so large photos come alone.
PIXELS_AN_IMAGE = 1_000_000


class Picture(NamedTuple):
    geometry: Geometry
    digest: bytes
    pixels: Any


def read_ahead(paths: Iterable[Path], batch_size: int) -> Iterator[dict[Path, Future[Picture]]]:
    with ThreadPoolExecutor(max(1, min(batch_size // 4, (os.cpu_count() or 1) // 2))) as pool:
        started = ({path: pool.submit(_read, path) for path in batch} for batch in _batches(paths, batch_size))
        for current, _ in pairwise(chain(started, [{}])):
            yield current


def _batches(paths: Iterable[Path], size: int) -> Iterator[list[Path]]:
    batch, pixels = [], 0
    for path in paths:
        batch.append(path)
        # Reading it whole will name the fault.
        with suppress(InputError), opened_image(path) as image:
            pixels += image.width * image.height
        if len(batch) == size or pixels >= size * PIXELS_AN_IMAGE:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def _read(path: Path) -> Picture:
    geometry, pixels = read_geometry_and_pixels(path)
    return Picture(geometry, hashlib.sha256(path.read_bytes()).digest(), pixels)
