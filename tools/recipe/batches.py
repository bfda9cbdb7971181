"""Training batches, drawn on the device that holds all the pixels, so that no loader limits a GPU."""

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from canvas import Scene
from torch import Tensor
from torch.nn import functional

from optibox_mm.nn.boxes import clip, confine, overlap, sizes
from optibox_mm.nn.language.word_vectors import WordVectors
from optibox_mm.nn.pyramids import Pyramids
from optibox_mm.refiner.default.crops import colour_jitter
from optibox_mm.refiner.network import Queries

# How an input box is made from the true one. The network learns from their mix how far to trust an edge.
INPUTS = {"replayed": 0.48, "rough": 0.36, "own output": 0.08, "nearly right": 0.05, "right": 0.03}
# What stands in for a thing's name. A thing without one gets nonsense in half of the cases.
NO_PHRASE_RATE, OTHER_NAME_RATE, NONSENSE_RATE = 0.12, 0.05, 0.07
MIN_INPUT_IOU = 0.45
# So that no detection is learnt by heart: the share of its edges that another input gives, and noise in sides.
OTHER_EDGE_RATE, DETECTION_NOISE = 0.12, 0.01


class Batch(NamedTuple):
    rows: Tensor
    queries: Queries
    truths: Tensor
    masks: Tensor


class Batches:
    """``errors`` is (N, 2, 4): real detectors' boxes and their truths, of which only the relative errors are used."""

    def __init__(
        self, scenes: Iterable[Scene], shares: Mapping[str, float], errors: Tensor, words: WordVectors
    ) -> None:
        scenes, device = list(scenes), words.table.device
        with ThreadPoolExecutor() as pool:
            self.pyramids = Pyramids.of(pool.map(_decoded, scenes), device)
        things = [thing for scene in scenes for thing in scene.things]
        self.image_index = torch.tensor([row for row, scene in enumerate(scenes) for _ in scene.things], device=device)
        self.image_sizes = self.pyramids.layout[self.pyramids.levels[self.image_index, 0], 1:].float()
        truths = torch.tensor(np.array([thing.box for thing in things]), dtype=torch.float32, device=device)
        self.truths = confine(truths, self.image_sizes, 1.0)
        self.masks = torch.from_numpy(np.stack([mask for scene in scenes for mask in scene.masks])).to(device)
        self.words, self.phrases = words, words([thing.phrase for thing in things])
        self.cumulative_chances = torch.from_numpy(_chances(scenes, shares).cumsum()[:-1]).to(device)
        counts = torch.tensor([len(thing.detections) for thing in things], device=device)
        self.detection_counts, self.first_detections = counts, counts.cumsum(0) - counts
        # A last row gives the things without a detection one to point at.
        detections = [*(box for thing in things for box in thing.detections), [0.0] * 4]
        self.detections = torch.tensor(detections, device=device)
        self.outputs = self.truths.clone()
        self.input_bounds = torch.tensor(list(INPUTS.values()), device=device).cumsum(0)[:-1]

        boxes, truths = errors[overlap(*errors.unbind(1)) > MIN_INPUT_IOU].to(device).unbind(1)
        self.error_areas, order = sizes(truths).prod(1).sort()
        self.errors = ((boxes - truths) / sizes(truths).repeat(1, 2))[order]

    def draw(self, count: int, detected_share: float) -> Batch:
        rows = torch.searchsorted(self.cumulative_chances, self._uniform(count)[:, 0].double())
        truths, image_sizes = self.truths[rows], self.image_sizes[rows]
        boxes = clip(self._detected(rows, self._inputs(truths, self.outputs[rows]), detected_share), image_sizes)
        boxes = torch.where(overlap(boxes, truths)[:, None] > MIN_INPUT_IOU, boxes, boxes.lerp(truths, 0.6))
        queries = Queries(boxes, self.image_index[rows], image_sizes, self._phrases(rows))
        return Batch(rows, queries, truths, self.masks[rows] / 255)

    def _inputs(self, truths: Tensor, outputs: Tensor) -> Tensor:
        count, sides = len(truths), sizes(truths).repeat(1, 2)
        # Detectors are relatively worse on small objects, so an error comes from an object of about the same area.
        rank = torch.searchsorted(self.error_areas, sizes(truths).prod(1))
        rank = rank + ((self._uniform(count)[:, 0] - 0.5) * len(self.errors) / 4).long()
        last = len(self.errors) - 1
        errors = self.errors[(last - (last - rank.abs()).abs()).clamp(min=0)]
        errors = torch.where(self._uniform(count) < 0.5, errors, -errors.roll(2, 1))

        margin = 0.02 + 0.035 * torch.randn_like(truths[:, :1])
        rough = torch.randn_like(truths) * 0.03 * 3.5 ** self._uniform(count) + torch.cat(
            [-margin, -margin, margin, margin], 1
        )
        near = torch.randn_like(truths) * 0.004 * 6 ** self._uniform(count)
        choices = torch.stack(
            [truths + sides * errors, truths + sides * rough, outputs, truths + sides * near, truths], 1
        )
        chosen = torch.bucketize(self._uniform(count), self.input_bounds)
        return choices.gather(1, chosen[..., None].expand(-1, 1, 4))[:, 0]

    def _detected(self, rows: Tensor, others: Tensor, share: float) -> Tensor:
        counts = self.detection_counts[rows]
        # Squared, so that surer boxes come more often.
        boxes = self.detections[self.first_detections[rows] + (self._uniform(len(rows))[:, 0] ** 2 * counts).long()]
        boxes = boxes + DETECTION_NOISE * torch.randn_like(boxes) * sizes(boxes).repeat(1, 2)
        is_used = (counts[:, None] > 0) & (self._uniform(len(rows)) < share)
        return torch.where(is_used & (torch.rand_like(boxes) > OTHER_EDGE_RATE), boxes, others)

    def _phrases(self, rows: Tensor) -> Tensor:
        names, chance = self.phrases[rows], self._uniform(len(rows))
        ids = torch.randint(len(self.words.table), (len(rows), 2), device=rows.device)
        nonsense = self.words.pooled(ids, torch.ones_like(ids))
        # Further words, as in "a small dog", leave a name's meaning.
        worded = functional.normalize(names + nonsense.roll(1, 0) * (2 * self._uniform(len(rows)) - 1).clamp(min=0))
        phrases = torch.where(names.any(1, keepdim=True), worded, nonsense * (self._uniform(len(rows)) < 0.5))
        phrases = torch.where(chance < NO_PHRASE_RATE + OTHER_NAME_RATE + NONSENSE_RATE, nonsense, phrases)
        phrases = torch.where(chance < NO_PHRASE_RATE + OTHER_NAME_RATE, names.roll(1, 0), phrases)
        return phrases * (chance >= NO_PHRASE_RATE)

    def _uniform(self, count: int) -> Tensor:
        return torch.rand(count, 1, device=self.truths.device)


def any_colours(crops: Tensor) -> Tensor:
    """Beyond the usual jitter, some crops get other hues, none, or their negative."""
    chance = torch.rand(len(crops), 1, 1, 1, device=crops.device)
    crops = torch.where(chance < 0.12, crops.roll(1, 1), crops)
    crops = torch.where((chance > 0.1) & (chance < 0.2), crops.mean(1, keepdim=True), crops)
    return colour_jitter(torch.where(chance > 0.97, 255 - crops, crops))


def _decoded(scene: Scene) -> Tensor:
    pixels = cv2.imdecode(np.frombuffer(scene.image, np.uint8), cv2.IMREAD_COLOR)
    return torch.from_numpy(cv2.cvtColor(np.asarray(pixels), cv2.COLOR_BGR2RGB)).permute(2, 0, 1)


def _chances(scenes: list[Scene], shares: Mapping[str, float]) -> np.ndarray:
    """Each source gets its share. Within one, the things of a crowded picture are each drawn less often."""
    sources, weights = [], []
    for scene in scenes:
        counts = Counter(thing.source for thing in scene.things)
        sources += [thing.source for thing in scene.things]
        weights += [counts[thing.source] ** -0.3 for thing in scene.things]
    names, index = np.unique(sources, return_inverse=True)
    chances = weights * (np.array([shares[name] for name in names]) / np.bincount(index, weights))[index]
    return chances / chances.sum()
