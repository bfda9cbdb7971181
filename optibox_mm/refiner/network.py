"""The interface that every refiner network shares."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from optibox_mm.errors import InputError, located
from optibox_mm.nn.boxes import clip, has_area
from optibox_mm.nn.chunks import take
from optibox_mm.nn.precision import Bfloat16Copy, has_fast_half

Texts = Sequence[Sequence[str | None]]
MODEL_NAMES = ("image_encoder", "phrase_encoder", "search", "segmenter")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a refiner folder records, beside the weights, to build a network again."""

    steps: int

    def __post_init__(self) -> None:
        # A stored folder must find its models from any working directory.
        for setting in MODEL_NAMES:
            if isinstance(name := getattr(self, setting, None), str | Path) and os.path.isdir(name):
                object.__setattr__(self, setting, os.path.abspath(name))


class Refined(NamedTuple):
    """(N, 4) pixel xyxy boxes, and each one's predicted IoU with the truth if the network predicts it."""

    boxes: Tensor
    quality: Tensor | None


class Queries(NamedTuple):
    """The boxes of a batch, one a row."""

    boxes: Tensor
    image_index: Tensor
    image_sizes: Tensor
    phrases: Tensor
    captions: Tensor | None = None
    """One number for the boxes of each caption of each image, and -1 for a box without one."""


class RefineNetwork(nn.Module):
    """Takes images, boxes and phrases, and owns its frozen encoders.

    Every argument is a list with one entry an image: (3, H, W) uint8 RGB tensors of any size, (N, 4) pixel xyxy
    boxes, and N phrases, any of which may be None. ``captions`` are likewise the sentences that the phrases are from.

    A network that ``needs_features`` has no image encoder. Its caller passes ``features`` instead: square
    (B, C, S, S) maps, each covering exactly its image.
    """

    settings_type: ClassVar[type[Settings]]
    predicts_quality: ClassVar[bool]
    bfloat16_parts: ClassVar[tuple[str, ...]]
    """The children that are worth a bfloat16 copy."""
    phrase_encoder: Any
    needs_features = False

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.feature_cache: Path | None = None
        self.full_precision = False
        self._bfloat16 = Bfloat16Copy()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def change(self, **settings: Any) -> None:
        """Replace settings that no weight depends on."""
        self.settings = replace(self.settings, **settings)

    def init_weights(self) -> None:
        """Load whatever pretrained weights a fresh training run starts from."""

    def forward(
        self,
        images: Sequence[Tensor],
        boxes: Sequence[Tensor],
        phrases: Texts,
        steps: int | None = None,
        features: Tensor | None = None,
        captions: Texts | None = None,
        reductions: Sequence[int] | None = None,
    ) -> list[Refined]:
        """Refine the boxes. One with no area inside its image comes back as it is, with a quality of 0.

        ``reductions`` say how many times smaller each image is than the one that its boxes refer to.
        """
        _check_batch(images, boxes, phrases)
        steps = self.settings.steps if steps is None else steps
        if steps < 0:
            raise InputError(f"steps must be 0 or more, not {steps}")
        refined = torch.cat(list(boxes)).to(self.device, torch.float32)
        quality = refined.new_zeros(len(refined))
        if len(refined):
            queries = self._queries(images, refined, phrases, captions, reductions)
            if len(rows := has_area(queries.boxes).nonzero()[:, 0]):
                result = self.refine_images(images, features, take(queries, rows), steps)
                if steps:
                    refined[rows] = result.boxes
                if result.quality is not None:
                    quality[rows] = result.quality
        counts = [len(image_boxes) for image_boxes in boxes]
        return [
            Refined(image_boxes, image_quality if self.predicts_quality else None)
            for image_boxes, image_quality in zip(refined.split(counts), quality.split(counts), strict=True)
        ]

    def loss(
        self,
        images: Sequence[Tensor],
        boxes: Sequence[Tensor],
        phrases: Texts,
        truths: Sequence[Tensor],
        steps: int | None = None,
        features: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The losses for moving each box onto the same row of ``truths``. With no steps, nothing is learnt."""
        _check_batch(images, boxes, phrases)
        # Fused optimisers and weight averaging change weights without a trace that the copy could notice.
        self._bfloat16 = Bfloat16Copy()
        steps = self.settings.steps if steps is None else steps
        if not steps or not any(map(len, boxes)):
            # DDP needs a gradient for every parameter from every process.
            return {"loss_empty": torch.stack([parameter.sum() for parameter in self.parameters()]).sum() * 0}
        queries = self._queries(images, torch.cat(list(boxes)), phrases)
        targets = clip(torch.cat(list(truths)).to(queries.boxes), queries.image_sizes)
        return self.losses(self.encode_images(images, features), queries, targets, steps)

    def refine_images(self, images: Sequence[Tensor], features: Tensor | None, queries: Queries, steps: int) -> Refined:
        """`refine` in bfloat16, where that is faster and no gradient is wanted."""
        if self.full_precision or self.training or torch.is_grad_enabled() or not has_fast_half(self.device):
            return self.refine(self.encode_images(images, features), queries, steps)
        network = self._bfloat16.of(self, self.bfloat16_parts)
        with torch.autocast(self.device.type, torch.bfloat16):
            return network.refine(network.encode_images(images, features), queries, steps)

    def _queries(
        self,
        images: Sequence[Tensor],
        boxes: Tensor,
        phrases: Texts,
        captions: Texts | None = None,
        reductions: Sequence[int] | None = None,
    ) -> Queries:
        rows = [
            (position, image.shape[2] * factor, image.shape[1] * factor)
            for position, (image, factor) in enumerate(zip(images, reductions or [1] * len(images), strict=True))
            for _ in phrases[position]
        ]
        table = torch.tensor(rows, device=self.device)
        image_sizes, vectors = table[:, 1:].float(), self.encode_phrases([text for row in phrases for text in row])
        numbers = _caption_numbers(captions).to(self.device) if captions and any(map(any, captions)) else None
        return Queries(clip(boxes.to(image_sizes), image_sizes), table[:, 0], image_sizes, vectors, numbers)

    def encode_phrases(self, phrases: Sequence[str | None]) -> Tensor:
        return self.phrase_encoder(phrases)

    def encode_images(self, images: Sequence[Tensor], features: Tensor | None) -> Any:
        """Do the work that all the boxes of an image share."""
        raise NotImplementedError

    def refine(self, context: Any, queries: Queries, steps: int) -> Refined:
        raise NotImplementedError

    def losses(self, context: Any, queries: Queries, truths: Tensor, steps: int) -> dict[str, Tensor]:
        raise NotImplementedError


def _caption_numbers(captions: Texts) -> Tensor:
    numbers: dict[tuple[int, str], int] = {}
    pairs = [(image, caption) for image, row in enumerate(captions) for caption in row]
    return torch.tensor([numbers.setdefault((image, text), len(numbers)) if text else -1 for image, text in pairs])


def _check_batch(images: Sequence[Tensor], boxes: Sequence[Tensor], phrases: Texts) -> None:
    if not len(images) == len(boxes) == len(phrases):
        raise InputError(f"{len(images)} images, but boxes for {len(boxes)} and phrases for {len(phrases)}")
    for position, (image, image_boxes, texts) in enumerate(zip(images, boxes, phrases, strict=True)):
        with located(f"image {position}"):
            # A normalised batch would run without complaint, and give wrong boxes.
            if image.dtype != torch.uint8 or image.ndim != 3 or len(image) != 3:
                raise InputError(f"pixels must be (3, H, W) uint8, not {tuple(image.shape)} {image.dtype}")
            if image_boxes.shape != (len(texts), 4):
                raise InputError(f"{len(texts)} phrases need ({len(texts)}, 4) boxes, not {tuple(image_boxes.shape)}")
            if image_boxes.isnan().any():
                raise InputError(f"box {int(image_boxes.isnan().nonzero()[0, 0])} holds NaN")
