"""Sharing a detector's feature maps with a refine head."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torchvision.ops import roi_align


@contextmanager
def recorded_features(detector: Any) -> Iterator[list[Tensor]]:
    """Run the detector's backbone and neck at most once in this block, and yield the list that receives the maps."""
    maps: list[Tensor] = []
    containers: list[type] = []
    extract = detector.extract_feat

    def extract_once(*args: Any, **kwargs: Any) -> Any:
        if containers:
            return containers[0](level.detach() for level in maps)
        result = extract(*args, **kwargs)
        if isinstance(result, list | tuple) and all(isinstance(level, Tensor) for level in result):
            containers.append(type(result))
            maps.extend(result)
        return result

    detector.extract_feat = extract_once
    try:
        yield maps
    finally:
        del detector.extract_feat


def covering_images(level: Tensor, batch_inputs: Tensor, extents: Sequence[Sequence[float]], side: int) -> Tensor:
    """Resample a batch's map into squares that each cover one image's (width, height) and none of the padding."""
    # A map's sides are rounded up at every halving, so their ratio to the input's is only near the stride.
    stride = 2 ** round(math.log2(max(batch_inputs.shape[2:]) / max(level.shape[2:])))
    level = level.float()
    rois = level.new_tensor([[index, 0, 0, *extent] for index, extent in enumerate(extents)])
    return roi_align(level, rois, side, spatial_scale=1 / stride, aligned=True)
