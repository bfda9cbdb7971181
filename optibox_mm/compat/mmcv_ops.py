"""mmcv-lite has no ``mmcv._ext``, without which MMDetection does not import. torchvision stands in for it."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from torch import Tensor
from torchvision import ops

EXTENSION = "mmcv._ext"


def apply() -> None:
    if EXTENSION in sys.modules or find_spec(EXTENSION) is not None:
        return
    extension = ModuleType(EXTENSION)
    # With no loader, mmengine goes on seeing that the compiled ops are absent.
    extension.__spec__ = ModuleSpec(EXTENSION, None)
    vars(extension).update(nms=nms, __getattr__=_unavailable)
    sys.modules[EXTENSION] = extension
    # The autograd function is replaced whole, so that torchvision's backward pass applies.
    for module in ("mmcv.ops", "mmcv.ops.roi_align"):
        vars(import_module(module))["roi_align"] = roi_align


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float()
    return ops.nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores.float(), iou_threshold)


def roi_align(
    features: Tensor,
    rois: Tensor,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    if pool_mode != "avg":
        _unavailable(f"roi_align with pool_mode={pool_mode!r}")()
    return ops.roi_align(features, rois.to(features.dtype), output_size, spatial_scale, sampling_ratio, aligned)


def _unavailable(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"the mmcv op {name} has no torchvision equivalent; it needs a compiled mmcv")

    return refuse
