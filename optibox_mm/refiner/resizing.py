"""Shrinking (3, H, W) uint8 images, a band of rows at a time so that no float copy of a large photo is made."""

import torch
from torch import Tensor
from torch.nn import functional

BAND_PIXELS = 500_000


def halved(image: Tensor) -> Tensor:
    """Average each 2x2 block. An odd last row or column stands alone."""
    bands = [functional.avg_pool2d(band.float(), 2, ceil_mode=True).round().to(image.dtype) for band in _bands(image)]
    return torch.cat(bands, 2)[0]


def squeezed(image: Tensor, side: int) -> Tensor:
    """Resize to a (3, side, side) float square, without aliasing."""
    narrow = torch.cat([_resized(band.float(), band.shape[2], side) for band in _bands(image)], 2)
    return _resized(narrow, side, side)[0]


def _bands(image: Tensor) -> tuple[Tensor, ...]:
    even_rows = 2 * max(1, BAND_PIXELS // (2 * image.shape[2]))
    # Pooling and resizing are several times faster on interleaved channels.
    return image.permute(1, 2, 0)[None].permute(0, 3, 1, 2).split(even_rows, 2)


def _resized(maps: Tensor, height: int, width: int) -> Tensor:
    return functional.interpolate(maps, (height, width), mode="bilinear", antialias=True)
