"""A last, close look at a box that is nearly right, by a network that starts from SAM 2.1's weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from optibox_mm.refiner.edge.hiera import hiera_block
from optibox_mm.refiner.edge.profiles import facing_left, first_hit, mask_profiles
from optibox_mm.refiner.edge.two_way import WIDTH, TwoWayTransformer

CROP_SIZE, BINS, TOKENS = 128, 64, 9
# The crop ends this far from the centre, in units in which the box ends at 1.
CLOSE_REACH = 1.4
# Hiera's blocks as (channels in, channels out, window). At this size, a window of the third stage is the whole crop.
STAGES = [(96, 96, 8)], [(96, 192, 8), (192, 192, 4)], [(192, 384, 4), *[(384, 384, 0)] * 6]
QUALITY_TOKEN, MASK_TOKEN = 1, 2


def close_positions(count: int) -> Tensor:
    """The centres of ``count`` equal parts of the crop."""
    return ((torch.arange(count) + 0.5) * 2 / count - 1) * CLOSE_REACH


class Closer(NamedTuple):
    edge_logits: Tensor
    """(N, 4, BINS)"""
    quality_logits: Tensor
    """(N, 2): the IoU of the box that was looked at, and of the proposed one."""


class CloseUp(nn.Module):
    """Segments the crop once for each edge, and reads the edge from where that mask begins."""

    def __init__(self, phrase_channels: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 96, 7, stride=4, padding=3)
        self.patch_places = nn.Parameter(torch.zeros(CROP_SIZE // 4, CROP_SIZE // 4, 96))
        self.stages = nn.ModuleList(nn.Sequential(*(hiera_block(*shape) for shape in stage)) for stage in STAGES)
        self.necks = nn.ModuleList(nn.Linear(*sides) for sides in ((96, 32), (192, 64), (384, WIDTH)))
        self.prompt = nn.Parameter(torch.zeros(TOKENS, WIDTH))
        self.cell_places = nn.Parameter(torch.zeros((CROP_SIZE // 16) ** 2, WIDTH))
        self.phrase = nn.Sequential(nn.Dropout(0.1), nn.Linear(phrase_channels, WIDTH, bias=False))
        self.transformer = TwoWayTransformer()
        self.upscales = nn.ModuleList([nn.Linear(WIDTH, 4 * 64), nn.Linear(64, 4 * 32)])
        self.upscale_norm = nn.LayerNorm(64, eps=1e-6)
        self.mask_weights = nn.Sequential(
            nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 4 * 32)
        )
        self.reader = nn.Sequential(
            nn.Conv1d(4, 32, 5, padding=2),
            nn.GELU(),
            nn.Conv1d(32, 32, 5, padding=4, dilation=2),
            nn.GELU(),
            nn.Conv1d(32, 1, 3, padding=1, bias=False),
        )
        self.prior = nn.Parameter(-1.5 * (10 * (close_positions(BINS) + 1).abs()).log1p())
        self.quality = nn.Linear(WIDTH, 2)
        nn.init.zeros_(self.get_parameter("reader.4.weight"))
        nn.init.zeros_(self.get_parameter("phrase.1.weight"))
        # Training the finest stage too would take a third longer.
        for frozen in (self.patches, self.patch_places, self.stages[0]):
            frozen.requires_grad_(False)

    def forward(self, crops: Tensor, in_image: Tensor, phrases: Tensor) -> Closer:
        """``crops`` are normalised. ``in_image`` is (N, 2, CROP_SIZE): which columns and rows the image covers."""
        cells = self.patches(crops).permute(0, 2, 3, 1)
        cells, maps = cells + self.patch_places.to(cells.dtype), []
        for stage, neck in zip(self.stages, self.necks, strict=True):
            cells = stage(cells)
            maps.append(neck(cells))
        fine, middle, coarse = maps

        meaning = self.phrase(phrases)[:, None]
        prompt = self.prompt.to(meaning.dtype) + meaning
        tokens, cells = self.transformer(prompt, coarse.flatten(1, 2), self.cell_places.to(coarse.dtype))
        cells = functional.gelu(self.upscale_norm(_spread(self.upscales[0](cells.view_as(coarse))) + middle))
        cells = functional.gelu(_spread(self.upscales[1](cells)) + fine)
        masks = self.mask_weights(tokens[:, MASK_TOKEN]).unflatten(1, (4, -1)) @ cells.flatten(1, 2).mT
        quality_logits = self.quality(tokens[:, QUALITY_TOKEN]).float()
        with torch.autocast(crops.device.type, enabled=False):
            return Closer(self._edge_logits(masks.float().unflatten(2, fine.shape[1:3]), in_image), quality_logits)

    def _edge_logits(self, masks: Tensor, in_image: Tensor) -> Tensor:
        peaks, filled = functional.interpolate(mask_profiles(masks).flatten(0, 1), BINS, mode="linear").unbind(1)
        covered = facing_left(functional.avg_pool1d(in_image.float(), CROP_SIZE // BINS).repeat(1, 2, 1)).flatten(0, 1)
        hits = first_hit(peaks)
        correction = self.reader(torch.stack([peaks / 4, 2.5 * filled, hits / 3, covered], 1))[:, 0]
        return facing_left((hits / 2 + correction + self.prior).unflatten(0, (-1, 4)))


def _spread(cells: Tensor) -> Tensor:
    """Give each cell's four quarters of channels to the four cells of a map twice as fine."""
    count, side = cells.shape[:2]
    return cells.unflatten(3, (2, 2, -1)).transpose(2, 3).reshape(count, 2 * side, 2 * side, -1)
