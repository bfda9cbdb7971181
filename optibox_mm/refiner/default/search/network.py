"""The search: repeated looks at each box, and at the whole picture, until the box settles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import timm
import torch
from torch import Tensor, nn

from optibox_mm.errors import InputError
from optibox_mm.nn.boxes import confine, moved_to, overlap, to_frame
from optibox_mm.nn.chunks import in_chunks, take, updated_where
from optibox_mm.nn.hub import limit_timeouts
from optibox_mm.nn.pyramids import Pyramids
from optibox_mm.refiner.default.crops import MIN_LOOK_SIZE, Cropper
from optibox_mm.refiner.default.edge_coder import EdgeCoder
from optibox_mm.refiner.default.losses import edge_losses, quality_loss
from optibox_mm.refiner.default.search.look import Look, Proposal, scene_shares
from optibox_mm.refiner.default.search.window import window_positions, within_reach
from optibox_mm.refiner.network import Queries, Refined
from optibox_mm.refiner.scene_network import SceneNetwork, SceneSettings

# In a large photo the scene says nothing about a small box, so the crop has to manage alone at times.
SCENE_DROP_RATE = 0.1
POINTER_WEIGHT = 0.1


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SceneSettings):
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


class Step(NamedTuple):
    """Where a look took each box, from the box in ``frames``."""

    boxes: Tensor
    frames: Tensor
    quality_logits: Tensor


class Search(SceneNetwork):
    """Moves a box to the object or group that its phrase names, however far away. A box that settles exits early."""

    settings_type = SearchSettings
    settings: SearchSettings
    predicts_quality = True
    bfloat16_parts: ClassVar[tuple[str, ...]] = ("image_encoder", "crop_encoder", "scene", "look")

    def __init__(self, settings: SearchSettings) -> None:
        if settings.crop_size % 16 != 1:
            raise InputError(f"crop_size must be one more than a multiple of 16, not {settings.crop_size}")
        super().__init__(settings)
        self.cropper = Cropper(window_positions(settings.crop_size))
        self.crop_encoder = _crop_encoder(settings.crop_encoder, pretrained=False)
        self.scene = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.feature_channels, settings.width))
        self.look = Look(
            crop_size=settings.crop_size,
            crop_channels=self.crop_encoder.feature_info.channels(),
            phrase_channels=self.phrase_encoder.channels,
            width=settings.width,
            blocks=settings.blocks,
        )
        self.coder = EdgeCoder(self.cropper.positions[::4])
        self.crop_encoder.to(memory_format=torch.channels_last)
        self.train()

    def train(self, mode: bool = True) -> "Search":
        super().train(mode)
        for name in self.settings.frozen_crop_layers:
            self.crop_encoder.get_submodule(name).eval().requires_grad_(False)
        return self

    def init_weights(self) -> None:
        if name := self.settings.crop_encoder_init:
            source = "local-dir" if Path(name).is_dir() else "hf-hub"
            limit_timeouts()
            self.crop_encoder.load_state_dict(_crop_encoder(f"{source}:{name}", pretrained=True).state_dict())

    def encode_images(self, images: Sequence[Tensor], features: Tensor | None) -> Any:
        scenes = self.scene(self.scene_features(images, features).permute(0, 2, 3, 1))
        return Context(Pyramids.of(images, self.device), scenes)

    def refine(self, context: Context, queries: Queries, steps: int) -> Refined:
        """With no steps to take, one look still rates the boxes as they are."""
        step = in_chunks(partial(self._step, context), queries)
        for _ in range(1, steps):
            is_moving = overlap(step.frames, step.boxes) < self.settings.settled_iou
            step = updated_where(is_moving, partial(self._step, context), queries, step)
        return Refined(step.boxes, step.quality_logits[:, int(steps > 0)].sigmoid())

    def _step(self, context: Context, queries: Queries, last: Step | None = None) -> Step:
        frames = confine(queries.boxes if last is None else last.boxes, queries.image_sizes, MIN_LOOK_SIZE)
        moved, proposal = self.look_at(context, queries, frames, is_first=last is None)
        return Step(moved, frames, proposal.quality_logits)

    def look_at(self, context: Any, queries: Queries, boxes: Tensor, *, is_first: bool) -> tuple[Tensor, Proposal]:
        crop_maps = self.crop_encoder(self.cropper(context.pyramids, queries, boxes)[0])
        scenes = context.scenes.index_select(0, queries.image_index)
        if self.training:
            scenes = scenes * (torch.rand_like(scenes[:, :1, :1, :1]) > SCENE_DROP_RATE)
        proposal = self.look(crop_maps, scenes, queries, boxes, is_first)
        edges = self.coder.decode(proposal.edge_logits.softmax(-1), self.settings.sharpness)
        return moved_to(edges, boxes, queries.image_sizes), proposal

    def losses(self, context: Context, queries: Queries, truths: Tensor, steps: int) -> dict[str, Tensor]:
        moved, truths = queries.boxes, confine(truths, queries.image_sizes, 1.0)
        rows = torch.randperm(len(moved), device=moved.device)
        losses = defaultdict(list)
        for step in range(steps):
            rows = rows[: _common_batch_size(len(rows))]
            queries, truths = take(queries, rows), truths[rows]
            boxes = confine(moved.detach()[rows], queries.image_sizes, MIN_LOOK_SIZE)
            moved, proposal = self.look_at(context, queries, boxes, is_first=step == 0)
            target = self.coder.encode(within_reach(to_frame(truths, boxes)))
            for name, values in edge_losses(proposal.edge_logits, target, moved, truths).items():
                losses[name].append(values)
            losses["loss_quality"].append(quality_loss(proposal.quality_logits, boxes, moved, truths))
            shares = scene_shares(truths, queries.image_sizes, proposal.log_match.shape[1])
            losses["loss_pointer"].append(-POINTER_WEIGHT * (shares * proposal.log_match).sum(1))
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
