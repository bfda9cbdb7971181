"""The labelled pictures that the recipe learns from."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from optibox_mm.errors import InputError

DOMAINS = (
    *("aquarium", "bolts_washers", "brain_mri", "circuit_boards", "doc_tables", "facades"),
    *("thermal_uav", "track_signs", "weed_seedlings"),
)
# Scenes repeat within a set, so settings are chosen on whole sets that no weight has met.
SET_ASIDE = ("medical_waste", "playing_cards", "rice_pests")
FILES = {
    "coco": ["coco/instances_clean.json"],
    "coco_lowres": ["coco/instances_clean_lowres.json"],
    "openimages": ["openimages/instances_train.json", "openimages/instances_people.json"],
    **{name: [f"domains/{name}/instances_train.json"] for name in DOMAINS},
}
# In pixels. An enlarged copy of a small photo shows nothing of a smaller object's edges.
SMALLEST_SIDE, SMALLEST_IN_LOWRES = 3, 20

Outline = list[NDArray[np.float32]]


class Thing(NamedTuple):
    """``outline`` holds (K, 2) polygons, or nothing. ``source`` is a key of a plan's shares."""

    box: tuple[float, ...]
    phrase: str | None
    outline: Outline
    source: str
    detections: Sequence[Sequence[float]] = ()


class Photo(NamedTuple):
    path: Path
    source: str
    things: list[Thing]

    @property
    def key(self) -> str:
        return f"{self.source}/{self.path.name}"


def read_photos(data: Path) -> list[Photo]:
    """A set that the data root lacks is left out. An evaluation image among COCO's is an error."""
    photos = [
        photo
        for source, files in FILES.items()
        for file in files
        if (data / file).exists()
        for photo in read_coco(data / file, source)
    ]
    if not photos:
        raise InputError(f"{data} holds none of the training sets; docs/weights.md has the layout")
    if of_coco := [photo.path for photo in photos if photo.source.startswith("coco")]:
        barred = {
            number for ids in json.loads((data / "coco/benchmark_ids.json").read_text()).values() for number in ids
        }
        if found := next((path for path in of_coco if int(path.stem[-12:]) in barred), None):
            raise InputError(f"{found} is an evaluation image of COCO or RefCOCO, and must not be trained on")
    return photos


def read_coco(file: Path, source: str) -> list[Photo]:
    content, things = json.loads(file.read_text(encoding="utf-8")), defaultdict(list)
    names = {category["id"]: category["name"] for category in content["categories"]}
    for annotation in content["annotations"]:
        x, y, width, height = annotation["bbox"]
        is_blurred = source == "coco_lowres" and width * height < SMALLEST_IN_LOWRES**2
        if min(width, height) >= SMALLEST_SIDE and not is_blurred and not annotation.get("iscrowd"):
            box, outline = (x, y, x + width, y + height), as_outline(annotation.get("segmentation") or [])
            things[annotation["image_id"]].append(Thing(box, names[annotation["category_id"]], outline, source))
    return [
        Photo(file.parent / "images" / image["file_name"], source, things[image["id"]]) for image in content["images"]
    ]


def as_outline(polygons: list[list[float]]) -> Outline:
    return [np.array(polygon, np.float32).reshape(-1, 2) for polygon in polygons]


def box_around(outline: Outline) -> tuple[float, ...]:
    points = np.concatenate(outline)
    return (*points.min(0).tolist(), *points.max(0).tolist())
