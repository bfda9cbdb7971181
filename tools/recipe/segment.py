"""Model-made labels for sparsely labelled photos: a detector names objects and parts, and SAM 2.1 outlines them."""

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
from optibox_mm.nn.boxes import areas, mask_extents, overlap, sizes
from optibox_mm.nn.normalise import Normalise
from optibox_mm.nn.precision import fastest_precision
from optibox_mm.nn.resizing import squeezed
from optibox_mm.nn.zero_shot import ZeroShotDetector

SOURCE = "openimages"
# The detector is asked for these, beside COCO's classes.
OTHER_NAMES = (
    *("head", "hand", "shoe", "hat", "helmet", "glasses", "shirt", "jacket", "trousers", "dress", "glove", "window"),
    *("door", "wheel", "lamp", "sign", "poster", "flag", "tree", "flower", "building", "table", "box", "basket"),
    *("bag", "plate", "can", "jar", "pillow", "curtain", "picture frame", "shelf", "cabinet", "microphone", "guitar"),
    *("drum", "camera", "watch", "balloon", "toy", "pole", "license plate", "fruit", "leaf", "stone", "ball"),
)
# Half of SAM's own side takes a quarter of the time. Its masks are then too coarse for smaller objects than these.
SAM_SIDE, SMALLEST_SIDE, SMALLEST_AREA, LARGEST_SHARE = 512, 12, 28**2, 0.7
MOST_OUTLINED, MOST_FOUND = 3, 14
# The detector's score, SAM's own rating, and the IoU of a mask's boxes at logits of -1 and 1.
MIN_SCORE, MIN_RATING, MIN_STABILITY = 0.06, 0.8, 0.85
# The IoU that a mask's box needs with a label, and with a detection. Beyond the last, two boxes are one object.
LABEL_AGREEMENT, DETECTION_AGREEMENT, MAX_OVERLAP = 0.8, 0.6, 0.5


def with_masks(photos: list[Photo], sam: Any, detector: ZeroShotDetector, work_dir: Path) -> list[Photo]:
    names = sorted({str(thing.phrase) for photo in photos if photo.source == "coco" for thing in photo.things})
    sam.backbone_feature_sizes = [[SAM_SIDE // stride] * 2 for stride in (4, 8, 16)]
    sam.prompt_encoder.image_embedding_size = (SAM_SIDE // 16,) * 2
    chosen = {photo.key: photo for photo in photos if photo.source == SOURCE}
    found = stored_results(
        lambda photo: segmented(sam, detector, [*names, *OTHER_NAMES], photo), chosen, work_dir / "outlines"
    )
    return [_joined(photo, *found[photo.key]) if photo.key in found else photo for photo in photos]


def _joined(photo: Photo, outlines: dict[str, Any], others: list[Any]) -> Photo:
    things = [
        thing._replace(outline=as_outline(outlines[str(row)])) if str(row) in outlines else thing
        for row, thing in enumerate(photo.things)
    ]
    things += [Thing(tuple(box), name, as_outline(polygons), "segmented") for box, name, polygons in others]
    return photo._replace(things=things)


@torch.no_grad()
def segmented(sam: Any, detector: ZeroShotDetector, names: list[str], photo: Photo) -> tuple[dict[str, Any], list[Any]]:
    """The polygons of labelled boxes by their rows, and the box, name and polygons of each other object."""
    pixels = load_image(photo.path)
    image = torch.from_numpy(pixels).to(sam.device).permute(2, 0, 1)
    size = torch.tensor(image.shape[:0:-1], device=sam.device)
    labelled = torch.tensor([thing.box for thing in photo.things], dtype=torch.float32, device=sam.device).view(-1, 4)
    candidates, scores = detector(pixels, [f"a photo of a {name}" for name in names])
    found, labels = _unlabelled(candidates, scores, labelled, size)
    if not len(prompts := torch.cat([labelled[:MOST_OUTLINED], found])):
        return {}, []
    with fastest_precision(sam.device):
        output = sam(
            pixel_values=Normalise().to(sam.device)(squeezed(image, SAM_SIDE))[None],
            input_boxes=prompts[None] / size.repeat(2) * sam.prompt_encoder.input_image_size,
            multimask_output=False,
        )
    logits, first_found = output.pred_masks[0, :, 0], len(prompts) - len(found)
    masks = _enlarged(logits, image).cpu()
    boxes = mask_extents(masks)
    agreements = overlap(boxes, prompts.cpu())
    is_stable = overlap(mask_extents(logits > 1), mask_extents(logits > -1)) > MIN_STABILITY
    is_sure = (is_stable & (output.iou_scores[0, :, 0] > MIN_RATING)).cpu() & (agreements > DETECTION_AGREEMENT)
    outlines = {str(row): _polygons(masks[row]) for row in range(first_found) if agreements[row] > LABEL_AGREEMENT}
    others = [
        (boxes[row].tolist(), names[label], _polygons(masks[row]))
        for row, label in enumerate(labels.tolist(), first_found)
        if is_sure[row]
    ]
    # A box that a stray speck widens is no label.
    return outlines, [(box, name, polygons) for box, name, polygons in others if _spans(polygons, box)]


def _unlabelled(boxes: Tensor, scores: Tensor, labelled: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """The surest detections that are neither a labelled object nor each other, and the numbers of their names."""
    scores, labels = scores.max(1)
    is_kept = (scores > MIN_SCORE) & (box_iou(boxes, labelled) < MAX_OVERLAP).all(1)
    is_kept &= (sizes(boxes).amin(1) > SMALLEST_SIDE) & (areas(boxes) > SMALLEST_AREA)
    is_kept &= areas(boxes) < LARGEST_SHARE * size.prod()
    best = nms(boxes[is_kept], scores[is_kept], MAX_OVERLAP)[:MOST_FOUND]
    return boxes[is_kept][best], labels[is_kept][best]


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
