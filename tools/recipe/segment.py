"""Model-made labels: SAM 2.1's confident masks, for the labelled boxes and for objects and parts of every kind."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from sources import Photo, Thing, as_outline
from stored import stored_results
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, nms

from optibox_mm.io.images import load_image
from optibox_mm.nn.boxes import mask_extents, overlap, sizes
from optibox_mm.nn.normalise import Normalise
from optibox_mm.nn.precision import fastest_precision
from optibox_mm.nn.resizing import squeezed

POINTS_ACROSS, MOST_PROMPTED, MOST_FOUND = 9, 32, 36
# SAM's own rating, and the IoU of a mask's boxes at logits of -1 and 1.
MIN_SCORE, MIN_STABILITY = 0.55, 0.88
# A mask outlines a labelled box from the first IoU. Another mask of over the second would contradict a label or a mask.
MIN_AGREEMENT, MAX_OVERLAP = 0.8, 0.55
SMALLEST_SIDE, LARGEST_SHARE = 12, 0.7


def with_masks(photos: list[Photo], sam: Any, work_dir: Path) -> list[Photo]:
    sharp = {photo.key: photo for photo in photos if photo.source != "coco_lowres"}
    found = stored_results(lambda photo: segmented(sam, photo), sharp, work_dir / "masks")
    return [_joined(photo, *found[photo.key]) if photo.key in found else photo for photo in photos]


def _joined(photo: Photo, outlines: dict[str, Any], others: list[Any]) -> Photo:
    things = [
        thing._replace(outline=as_outline(outlines[str(row)])) if str(row) in outlines else thing
        for row, thing in enumerate(photo.things)
    ]
    things += [Thing(tuple(box), None, as_outline(polygons), "segmented") for box, polygons in others]
    return photo._replace(things=things)


@torch.no_grad()
def segmented(sam: Any, photo: Photo) -> tuple[dict[str, Any], list[Any]]:
    """The polygons of labelled boxes by their rows, and the box and polygons of each other object."""
    image = torch.from_numpy(load_image(photo.path)).to(sam.device).permute(2, 0, 1)
    side, size = sam.prompt_encoder.input_image_size, torch.tensor(image.shape[:0:-1], device=sam.device).repeat(2)
    labelled = torch.tensor([thing.box for thing in photo.things], device=sam.device).view(-1, 4)
    rows = [row for row, thing in enumerate(photo.things) if not thing.outline][:MOST_PROMPTED]
    centres = (torch.arange(POINTS_ACROSS, device=sam.device) + 0.5) * side / POINTS_ACROSS
    with fastest_precision(sam.device):
        maps = sam.get_image_embeddings(Normalise().to(sam.device)(squeezed(image, side))[None])
        found = sam(image_embeddings=maps, input_points=torch.cartesian_prod(centres, centres)[None, :, None])
        if rows:
            prompts = labelled[None, rows] / size * side
            prompted = sam(image_embeddings=maps, input_boxes=prompts, multimask_output=False).pred_masks[0, :, 0]

    outlines = {}
    if rows:
        masks = _enlarged(prompted, image)
        agrees = (overlap(mask_extents(masks), labelled[rows]) > MIN_AGREEMENT).tolist()
        outlines = {
            str(row): _polygons(mask) for row, mask, kept in zip(rows, masks.cpu(), agrees, strict=True) if kept
        }

    logits, scores = found.pred_masks[0].flatten(0, 1), found.iou_scores[0].flatten().float()
    boxes = mask_extents(logits > 0) / logits.shape[-1] * size
    is_kept = (scores > MIN_SCORE) & (overlap(mask_extents(logits > 1), mask_extents(logits > -1)) > MIN_STABILITY)
    is_kept &= (sizes(boxes).amin(1) >= SMALLEST_SIDE) & (sizes(boxes).prod(1) < LARGEST_SHARE * size[:2].prod())
    # Sky, floors and walls run from border to border, and are no objects.
    is_kept &= ((boxes < 0.01 * size) | (boxes > 0.99 * size)).sum(1) < 3
    is_kept &= (box_iou(boxes, labelled) < MAX_OVERLAP).all(1)
    if not len(best := nms(boxes[is_kept], scores[is_kept], MAX_OVERLAP)[:MOST_FOUND]):
        return outlines, []
    masks = _enlarged(logits[is_kept][best], image)
    others = [(box, _polygons(mask)) for box, mask in zip(mask_extents(masks).tolist(), masks.cpu(), strict=True)]
    # A box that a stray speck widens is no label.
    return outlines, [(box, polygons) for box, polygons in others if _spans(polygons, box)]


def _enlarged(logits: Tensor, image: Tensor) -> Tensor:
    return functional.interpolate(logits[None].float(), image.shape[1:], mode="bilinear")[0] > 0


def _polygons(mask: Tensor) -> list[list[float]]:
    """Its larger pieces, through the centres of their outermost pixels."""
    contours = cv2.findContours(mask.numpy().view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(contour) for contour in contours]
    pieces = [contour for contour, area in zip(contours, areas, strict=True) if area > 0.04 * max(areas)]
    return [(cv2.approxPolyDP(piece, 0.8, True).ravel() + 0.5).tolist() for piece in pieces]


def _spans(polygons: list[list[float]], box: list[float]) -> bool:
    points = np.concatenate([np.empty(0), *polygons]).reshape(-1, 2)
    return len(points) > 2 and bool(np.abs(np.r_[points.min(0), points.max(0)] - box).max() < 2.5)
