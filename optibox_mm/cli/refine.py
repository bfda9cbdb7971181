"""``optibox refine``"""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from tqdm import tqdm

from optibox_mm.cli.refining import load_refiner, refined_lines
from optibox_mm.errors import InputError
from optibox_mm.files import check_output
from optibox_mm.formats import native
from optibox_mm.formats.images import load_image


def run(options: Namespace) -> None:
    records = native.read_records(options.input)
    positions = native.positions_by_image(records)
    folder = options.images or options.input.parent
    paths = [folder / name for name in positions]
    check_output(options.out, inputs=[options.input, *paths])
    if paths and not any(path.is_file() for path in paths):
        raise InputError(f"none of the images exists, such as {paths[0]}; give their folder with --images")

    lines = [record.refined(record.fields["box"], None) for record in records]
    unread = 0
    if records:
        refiner = load_refiner(options)
        progress = tqdm(_read_ahead(paths), total=len(paths), unit="image", disable=None)
        for image, own in zip(progress, positions.values(), strict=True):
            try:
                pixels = image.result()
            except InputError as error:
                unread += 1
                tqdm.write(f"optibox: {records[own[0]].place}: {error}", file=sys.stderr)
                continue
            refined = refined_lines(refiner, pixels, [records[position] for position in own], options.steps)
            for position, line in zip(own, refined, strict=True):
                lines[position] = line
    native.write_lines(options.out, lines)
    print(f"Wrote {len(lines)} boxes on {len(paths)} images to {options.out}", file=sys.stderr)
    if unread:
        raise InputError(f"{unread} of the images could not be read; their boxes are unchanged, with a null quality")


def _read_ahead(paths: Iterable[Path]) -> Iterator[Future[Any]]:
    """Decode the next image while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        for current, _ in pairwise(chain((pool.submit(load_image, path) for path in paths), [Future()])):
            yield current
