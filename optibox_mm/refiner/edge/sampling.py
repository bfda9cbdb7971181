"""Reading pixels and features on a grid of columns and rows that differs for every box."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from optibox_mm.refiner.resizing import halved

# Even a box as large as the image is never sampled from a smaller level than this.
SMALLEST_LEVEL_SIDE = 128


class Pyramids:
    """A batch of images and their repeated halvings in one table, so that all windows are read in one gather."""

    def __init__(self, images: Sequence[Tensor]) -> None:
        tables, layout, first_levels, offset = [], [], [0], 0
        for image in images:
            for level in _halvings(image):
                tables.append(level.permute(1, 2, 0).reshape(-1, 3))
                layout.append((offset, level.shape[2], level.shape[1]))
                offset += len(tables[-1])
            first_levels.append(len(layout))
        self.pixels = torch.cat(tables)
        self.layout = torch.tensor(layout, device=self.pixels.device)
        self.first_levels = torch.tensor(first_levels, device=self.pixels.device)

    def sample(self, image_index: Tensor, grid: Tensor, spacing: Tensor) -> Tensor:
        """Interpolate (N, 3, G, G) crops at ``grid``, the (N, 2, G) columns and rows in pixels.

        Each crop reads the level whose pixels are about ``spacing`` apart, which prevents aliasing. Beyond the image
        the border repeats.
        """
        first, end = self.first_levels[image_index], self.first_levels[image_index + 1]
        level = (spacing.log2() + 0.25).clamp(min=0).long().minimum(end - first - 1)
        layout = self.layout[first + level]
        offset, width, last = layout[:, 0, None, None], layout[:, 1, None, None], layout[:, 1:, None] - 1
        position = (grid / (2**level)[:, None, None] - 0.5).clamp(min=0).minimum(last)
        before = position.long()
        after, share = (before + 1).minimum(last), position - before

        def along_rows(rows: Tensor) -> Tensor:
            starts = offset + rows[:, :, None] * width
            left, right = (
                functional.embedding(starts + columns[:, 0, None], self.pixels).float() for columns in (before, after)
            )
            return left.lerp(right, share[:, 0, None, :, None])

        return along_rows(before[:, 1]).lerp(along_rows(after[:, 1]), share[:, 1, :, None, None]).permute(0, 3, 1, 2)


def _halvings(image: Tensor) -> list[Tensor]:
    levels = [image]
    while max(levels[-1].shape[1:]) > SMALLEST_LEVEL_SIDE:
        levels.append(halved(levels[-1]))
    return levels


def sample_maps(maps: Tensor, grid: Tensor) -> Tensor:
    """Interpolate (N, S, S, C) maps at (N, 2, G) columns and rows, given as fractions of the image's sides."""
    side = maps.shape[1]
    position = (grid * side - 0.5).clamp(0, side - 1)
    weights = (1 - (position[..., None] - torch.arange(side, device=grid.device)).abs()).clamp(min=0).to(maps.dtype)
    rows = (weights[:, 1] @ maps.flatten(2)).unflatten(2, (side, -1))
    return weights[:, 0, None] @ rows
