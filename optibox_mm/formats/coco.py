"""COCO's ``instances_*.json``. Class names are the phrases."""

from collections.abc import Iterator
from pathlib import Path

from optibox_mm.formats.fields import Region, checked_phrase, checked_xywh
from optibox_mm.formats.jsontext import read_json, reading


def read_regions(path: Path) -> Iterator[Region]:
    """Yield every object except crowds, whose boxes are not the extent of one thing."""
    document = read_json(path)
    with reading(path, "COCO annotations"):
        images = {image["id"]: image["file_name"] for image in document["images"]}
        names = {category["id"]: checked_phrase(category["name"]) for category in document["categories"]}
        for position, annotation in enumerate(document["annotations"]):
            with reading(f"annotation {annotation.get('id', position)}", "an object of a listed image and category"):
                if annotation.get("iscrowd", 0) not in (0, None, "0"):
                    continue
                box = checked_xywh(annotation["bbox"])
                region = Region(images[annotation["image_id"]], names[annotation["category_id"]], (box,))
            yield region
