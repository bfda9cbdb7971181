"""The default refiner: repeated looks at each box until it settles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from optibox_mm.errors import InputError
from optibox_mm.refiner.boxes import confine, from_frame, overlap, sizes
from optibox_mm.refiner.edge.look import Look, Proposal
from optibox_mm.refiner.edge.losses import look_losses
from optibox_mm.refiner.edge.sampling import Pyramids
from optibox_mm.refiner.edge.window import EdgeCoder, positions_in_image, window_positions
from optibox_mm.refiner.encoders import Normalise
from optibox_mm.refiner.network import Queries, Refined, RefineNetwork, Settings

# The window of a smaller box would show nothing but the box's own few pixels.
MIN_LOOK_SIZE = 3.0
# Edges are predicted one by one and can cross; a step keeps at least this share of the box.
MIN_KEPT_SHARE = 0.1
# In a large photo the scene says nothing about a small box, so the crop has to manage alone at times.
SCENE_DROP_RATE = 0.1


@dataclass(frozen=True, kw_only=True)
class EdgeSettings(Settings):
    image_encoder: str = "facebook/dinov2-small"
    image_size: int = 224
    image_layers: Sequence[int] | None = (8, 12)
    phrase_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    steps: int = 4
    crop_encoder: str = "resnet18"
    crop_encoder_init: str | None = "timm/resnet18.tv_in1k"
    frozen_crop_layers: Sequence[str] = ()
    crop_size: int = 129
    width: int = 128
    blocks: int = 4
    sharpness: float = 2.0
    settled_iou: float = 0.75


class Context(NamedTuple):
    pyramids: Pyramids
    scenes: Tensor


class EdgeRefiner(RefineNetwork):
    """Predicts a distribution over each edge's position, and the IoU that the new box will have."""

    settings_type = EdgeSettings
    settings: EdgeSettings
    predicts_quality = True
    crop_positions: Tensor

    def __init__(self, settings: EdgeSettings) -> None:
        if settings.crop_size % 16 != 1:
            raise InputError(f"crop_size must be one more than a multiple of 16, not {settings.crop_size}")
        super().__init__(settings)
        self.register_buffer("crop_positions", window_positions(settings.crop_size), persistent=False)
        self.normalise = Normalise()
        self.crop_encoder = _crop_encoder(settings.crop_encoder, pretrained=False)
        self.scene = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.feature_channels, settings.width))
        self.look = Look(
            crop_size=settings.crop_size,
            crop_channels=self.crop_encoder.feature_info.channels(),
            phrase_channels=self.phrase_encoder.channels,
            width=settings.width,
            blocks=settings.blocks,
        )
        self.coder = EdgeCoder(self.crop_positions[::4])
        self.crop_encoder.to(memory_format=torch.channels_last)
        self.train()

    def train(self, mode: bool = True) -> "EdgeRefiner":
        super().train(mode)
        for name in self.settings.frozen_crop_layers:
            self.crop_encoder.get_submodule(name).eval().requires_grad_(False)
        return self

    def init_weights(self) -> None:
        if name := self.settings.crop_encoder_init:
            source = "local-dir" if Path(name).is_dir() else "hf-hub"
            self.crop_encoder.load_state_dict(_crop_encoder(f"{source}:{name}", pretrained=True).state_dict())

    def _context(self, images: Sequence[Tensor], features: Tensor) -> Context:
        return Context(Pyramids(images), self.scene(features.permute(0, 2, 3, 1)))

    def _step(self, context: Context, queries: Queries, boxes: Tensor, is_first: bool) -> tuple[Tensor, Proposal]:
        grid = positions_in_image(self.crop_positions, boxes)
        spacing = sizes(boxes).prod(1).sqrt() / 2 * self.crop_positions.diff().min()
        crops = context.pyramids.sample(queries.image_index, grid, spacing)
        scenes = context.scenes.index_select(0, queries.image_index)
        if self.training:
            crops = _recolour(crops)
            scenes = scenes * (torch.rand_like(scenes[:, :1, :1, :1]) > SCENE_DROP_RATE)
        in_image = (grid >= 0) & (grid <= queries.image_sizes[..., None])
        crops = self.normalise(crops) * (in_image[:, :1, None] & in_image[:, 1:, :, None])
        crop_maps = self.crop_encoder(crops.contiguous(memory_format=torch.channels_last))
        proposal = self.look(crop_maps, scenes, queries, boxes, is_first)
        edges = self.coder.decode(proposal.edge_logits.softmax(-1), self.settings.sharpness)
        return confine(from_frame(edges, boxes), queries.image_sizes, MIN_KEPT_SHARE * sizes(boxes)), proposal

    def _refine(self, context: Context, queries: Queries, steps: int) -> Refined:
        refined, quality = queries.boxes.clone(), queries.boxes.new_empty(len(queries.boxes))
        rows = torch.arange(len(refined), device=refined.device)
        # With no steps to take, one look still rates the boxes as they are.
        for step in range(max(steps, 1)):
            active = queries.take(rows)
            boxes = confine(refined[rows], active.image_sizes, MIN_LOOK_SIZE)
            moved, proposal = self._step(context, active, boxes, step == 0)
            refined[rows], quality[rows] = moved, proposal.quality_logits[:, min(steps, 1)].sigmoid()
            rows = rows[overlap(boxes, moved) < self.settings.settled_iou]
            if not len(rows):
                break
        return Refined(refined, quality)

    def _loss(self, context: Context, queries: Queries, truths: Tensor, steps: int) -> dict[str, Tensor]:
        truths, moved = confine(truths, queries.image_sizes, 1.0), queries.boxes
        rows = torch.randperm(len(moved), device=moved.device)
        losses = defaultdict(list)
        for step in range(steps):
            rows = rows[: _common_batch_size(len(rows))]
            queries, truths = queries.take(rows), truths[rows]
            boxes = confine(moved.detach()[rows], queries.image_sizes, MIN_LOOK_SIZE)
            moved, proposal = self._step(context, queries, boxes, step == 0)
            for name, values in look_losses(
                proposal, self.coder, boxes=boxes, moved=moved, truths=truths, image_sizes=queries.image_sizes
            ).items():
                losses[name].append(values)
            # As in use, mostly the boxes that moved furthest go on. A fixed share needs no GPU synchronisation.
            stillness = overlap(boxes, moved.detach()) + 0.3 * torch.rand_like(boxes[:, 0])
            rows = stillness.argsort()[: 1 + len(boxes) * 2 // 5]
        return {name: torch.cat(values).mean() for name, values in losses.items()}


def _crop_encoder(name: str, *, pretrained: bool) -> Any:
    return timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3))


def _common_batch_size(count: int) -> int:
    """Round down to four significant bits, since cuDNN plans every convolution anew for each batch size."""
    dropped_bits = max(0, count.bit_length() - 4)
    return count >> dropped_bits << dropped_bits


def _recolour(crops: Tensor) -> Tensor:
    """Vary saturation, contrast, tint and noise. Done on crops, it leaves the cached scene features valid."""

    def factor(spread: float, channels: int = 1) -> Tensor:
        return 1 + spread * (2 * torch.rand(len(crops), channels, 1, 1, device=crops.device) - 1)

    crops = crops.mean(1, keepdim=True).lerp(crops, factor(0.6))
    crops = crops.mean((1, 2, 3), keepdim=True).lerp(crops, factor(0.35)) * (factor(0.3) * factor(0.08, 3))
    return crops.addcmul(torch.randn_like(crops[0]), (factor(1.0) - 1).clamp(min=0) * 6).clamp(0, 255)
