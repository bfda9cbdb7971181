"""What one look of the default refiner is trained on."""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from optibox_mm.refiner.boxes import overlap, sizes, to_frame
from optibox_mm.refiner.edge.look import Proposal, scene_grid
from optibox_mm.refiner.edge.window import EdgeCoder

# Below this share of the box's size an edge counts as right; above it, halving any error is worth the same.
EDGE_TOLERANCE = 0.02


def look_losses(
    proposal: Proposal, coder: EdgeCoder, *, boxes: Tensor, moved: Tensor, truths: Tensor, image_sizes: Tensor
) -> dict[str, Tensor]:
    """One value a box for each loss. The look was at ``boxes`` and proposed ``moved``."""
    target = coder.encode(to_frame(truths, boxes))
    errors = (moved - truths).abs() / sizes(truths).repeat(1, 2)
    ious = torch.stack([overlap(boxes, truths), overlap(moved.detach(), truths)], 1)
    quality = functional.binary_cross_entropy_with_logits(proposal.quality_logits, ious, reduction="none")
    return {
        "loss_bins": -(target * proposal.edge_logits.log_softmax(-1)).sum(-1).mean(1),
        "loss_giou": generalized_box_iou_loss(moved, truths),
        "loss_edge": 0.5 * (errors / EDGE_TOLERANCE).log1p().mean(1),
        "loss_quality": quality.mean(1),
        "loss_pointer": 0.1 * _pointer_loss(proposal.log_match, truths, image_sizes),
    }


def _pointer_loss(log_match: Tensor, truths: Tensor, image_sizes: Tensor) -> Tensor:
    """Cross-entropy to the share of the true box that lies in each cell of the scene."""
    side = math.isqrt(log_match.shape[1])
    grid, half_cell = scene_grid(image_sizes, side), image_sizes[..., None] / side / 2
    covered = (grid + half_cell).minimum(truths[:, 2:, None]) - (grid - half_cell).maximum(truths[:, :2, None])
    shares = covered.clamp(min=0) / sizes(truths)[..., None]
    return -((shares[:, 0, None] * shares[:, 1, :, None]).flatten(1) * log_match).sum(1)
