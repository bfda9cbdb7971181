"""A real detector's boxes for labelled things. Unlike noise, their errors fall on edges that look right."""

import math
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from sources import Photo
from stored import stored_results
from torchvision.ops import box_iou

from optibox_mm.io.images import load_image
from optibox_mm.nn.zero_shot import ZeroShotDetector

# Photos with things of each source that share one look. Enlarged copies lose nothing in a quarter of OWL-ViT's input.
PHOTOS_A_SHEET, SHEET_SIDE = {"coco": 1, "coco_lowres": 4, "segmented": 1}, 768
MIN_SCORE, MIN_IOU, MOST_CANDIDATES = 0.01, 0.4, 4


def with_detections(photos: list[Photo], detector: ZeroShotDetector, work_dir: Path) -> list[Photo]:
    sheets = {}
    for source, count in PHOTOS_A_SHEET.items():
        chosen = [photo for photo in photos if any(thing.source == source for thing in photo.things)]
        for sheet in (chosen[start : start + count] for start in range(0, len(chosen), count)):
            sheets[" ".join(photo.key for photo in sheet)] = sheet
    joined = {}
    for name, found in stored_results(partial(detected, detector), sheets, work_dir / "detections").items():
        boxes = iter(found)
        for photo in sheets[name]:
            joined[photo.key] = photo._replace(things=[each._replace(detections=next(boxes)) for each in photo.things])
    return [joined.get(photo.key, photo) for photo in photos]


def detected(detector: ZeroShotDetector, photos: list[Photo]) -> list[list[list[float]]]:
    """For each thing in turn, the boxes that fit no other of its name better, the surest first."""
    sheet, scales, offsets = _sheet(photos)
    things = [thing for photo in photos for thing in photo.things]
    names = list(dict.fromkeys(thing.phrase for thing in things))
    boxes, scores = (values.cpu() for values in detector(sheet, [f"a photo of a {name}" for name in names]))
    labels = torch.tensor([names.index(thing.phrase) for thing in things])
    ious = box_iou(torch.tensor([thing.box for thing in things]) * scales + offsets, boxes)
    best = torch.stack([ious[labels == label].amax(0) for label in labels])
    scores, rows = (scores.T[labels] * ((ious == best) & (ious > MIN_IOU))).topk(MOST_CANDIDATES)
    candidates = (boxes[rows] - offsets[:, None]) / scales[:, None]
    return [found[is_sure].tolist() for found, is_sure in zip(candidates, scores > MIN_SCORE, strict=True)]


def _sheet(photos: list[Photo]) -> tuple[Image.Image, torch.Tensor, torch.Tensor]:
    """The photos side by side, and the (N, 4) scale and offset that take each thing's box there."""
    across = math.ceil(len(photos) ** 0.5)
    side, sheet, places = SHEET_SIDE // across, Image.new("RGB", (SHEET_SIDE, SHEET_SIDE)), []
    for number, photo in enumerate(photos):
        image, corner = Image.fromarray(load_image(photo.path)), (number % across * side, number // across * side)
        sheet.paste(image.resize((side, side)), corner)
        places += [[(side / image.width, side / image.height) * 2, corner * 2]] * len(photo.things)
    scales, offsets = torch.tensor(places).unbind(1)
    return sheet, scales, offsets
