"""What the default refiner's folder records. A folder that lacks a setting was made with its default."""

from collections.abc import Sequence
from dataclasses import dataclass

from optibox_mm.refiner.network import Settings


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
    close_up: bool = False
    close_up_init: str | None = "facebook/sam2.1-hiera-tiny"
    stopper: bool = False
    step_cost: float = 0.004
    judge: bool = False
    min_gain: float = 0.01
    company: bool = False
    segmenter: str | None = None
