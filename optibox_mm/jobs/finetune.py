"""Teaching a refiner a user's own labels, and judging whether that helped."""

from bisect import bisect_left
from collections.abc import Sequence, Sized
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from tqdm import tqdm

from optibox_mm.errors import InputError
from optibox_mm.formats.document import Document
from optibox_mm.io.images import opened_image
from optibox_mm.io.reduced import Reduced, decoded_for
from optibox_mm.jobs.reading import read_ahead
from optibox_mm.jobs.verdict import Trial, Verdict, judged
from optibox_mm.refiner.default.close_up.network import EARLY_STAGES
from optibox_mm.refiner.default.network import Tightener
from optibox_mm.refiner.network import RefineNetwork
from optibox_mm.scoring import paired_iou

Boxes = NDArray[np.float64]
FEWEST_IMAGES, CACHED_IMAGES = 4, 32
# These images are never trained on, so that min_gain and the verdict are those of the very weights that are saved.
HELD_OUT_SHARE, MOST_HELD_OUT, JUDGED_BOXES = 0.3, 48, 96
STEPS, IMAGES_A_STEP, BOXES_AN_IMAGE = 64, 8, 2
# A run of the usual length fits a minute on two cores at this resolution.
QUICK_RESOLUTION = 96
LEARNING_RATE, WARM_UP_STEPS, GRADIENT_NORM, USUAL_WEIGHT = 2e-4, 5, 3.0, 0.05
# Fewer boxes would be learnt by heart at the full rate. Theirs falls with the root of their number, to a half.
FULL_RATE_BOXES = 128
FROZEN = (*(f"close_up.{name}." for name in EARLY_STAGES), "phrase_encoder.")
# As fractions of a side: the bounds of an edge's error and of the margin common to all four, and the furthest inwards.
SPREADS, MARGINS, DEEPEST_CUT = (0.03, 0.11), (-0.02, 0.08), 0.3
# Under a new convention, the quickest way to a small loss is to return the given box, and the network stays there.
# So boxes are at first also shifted, by up to this share of a side, which only the image can undo.
FIRST_SHIFT, SHIFTED_STEPS_SHARE = 0.25, 0.7
TRANSPOSED_SHARE, UPSIDE_DOWN_SHARE, NO_PHRASE_SHARE = 0.4, 0.3, 0.1
# The tuned refiner gets the least of these that leaves the held-out right boxes this mean IoU. Beyond the last,
# most loose boxes would stay too, for the sake of a few odd labels.
MIN_GAINS, KEPT_IOU = (0.005, 0.04, 0.06, 0.08), 0.94


class Example(NamedTuple):
    """``decoded`` is None for an image that is not kept in memory."""

    path: Path
    decoded: Reduced | None
    truths: Boxes
    phrases: list[str | None]

    def pixels(self) -> tuple[Tensor, int]:
        """(3, H, W), and how many times smaller they are than the image."""
        if (decoded := self.decoded) is None:
            with opened_image(self.path) as opened:
                decoded = decoded_for(opened, self.truths.tolist())
        return torch.from_numpy(decoded.pixels).permute(2, 0, 1), decoded.factor

    def taken(self, rows: NDArray[np.intp]) -> "Example":
        return self._replace(truths=self.truths[rows], phrases=[self.phrases[row] for row in rows])


class Cases(NamedTuple):
    """``boxes`` are inputs for the example's truths: ``loose`` loosened ones, and then true ones."""

    example: Example
    boxes: Boxes
    loose: int

    def right(self) -> "Cases":
        return Cases(self.example.taken(np.arange(self.loose, len(self.boxes))), self.boxes[self.loose :], 0)


def examples_of(document: Document) -> list[Example]:
    """Every image is decoded now, so that a corrupt one cannot stop the training. It joins the problems."""
    examples: list[Example] = []
    groups = document.by_image()
    for batch in tqdm(read_ahead(groups, 1), "reading", len(groups), leave=False, unit="image", disable=None):
        for path, reading in batch.items():
            with document.problems.noted(groups[path][0].place, "an image"):
                picture = reading.result()
                document.problems += picture.problems
                boxes = np.reshape([picture.geometry.clipped(box) for _, box in picture.placed], (-1, 4))
                if len(rows := np.flatnonzero(_sides(boxes).min(1) >= 1)):
                    decoded = picture.image if len(examples) < CACHED_IMAGES else None
                    phrases = [entry.phrase for entry, _ in picture.placed]
                    examples.append(Example(path, decoded, boxes, phrases).taken(rows))
    return examples


def finetune(network: RefineNetwork, examples: Sequence[Example], steps: int | None, amp: bool) -> Verdict:
    """Train the network in place."""
    if len(examples) < FEWEST_IMAGES:
        raise InputError(f"there are boxes on {len(examples)} readable images; at least {FEWEST_IMAGES} are needed")
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    examples = [examples[number] for number in rng.permutation(len(examples))]
    held_out = min(MOST_HELD_OUT, max(2, round(HELD_OUT_SHARE * len(examples))))
    cases = [_cases(example, JUDGED_BOXES // held_out, rng) for example in examples[:held_out]]
    before = [_tried(network, case) for case in cases]
    if isinstance(network, Tightener) and steps is None and network.settings.resolution > QUICK_RESOLUTION:
        network.change(resolution=QUICK_RESOLUTION)
    _train(network, examples[held_out:], steps or STEPS, amp, rng)
    if isinstance(network, Tightener):
        if network.settings.steps > 1:
            # It learnt one step, and a second would take off the usual margin again. A look in a mirror replaces that.
            network.change(steps=1, flip=True)
        _choose_min_gain(network, cases)
    return judged(before, [_tried(network, case) for case in cases])


def _train(network: RefineNetwork, examples: Sequence[Example], steps: int, amp: bool, rng: Generator) -> None:
    optimizer = _optimizer(network, sum(len(example.truths) for example in examples))
    schedule = LambdaLR(optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / steps))
    for step in tqdm(range(steps), "training", unit="step", disable=None):
        shift = FIRST_SHIFT * max(0, 1 - step / steps / SHIFTED_STEPS_SHARE)
        samples = [_sample(examples[number], shift, rng) for number in _drawn(examples, IMAGES_A_STEP, rng)]
        images, boxes, phrases, truths = zip(*samples, strict=True)
        with torch.autocast(network.device.type, torch.bfloat16, enabled=amp):
            losses = network.train().loss(images, boxes, phrases, truths, steps=1)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_NORM)
        optimizer.step()
        schedule.step()


def _optimizer(network: RefineNetwork, boxes: int) -> torch.optim.Optimizer:
    """Large weights, such as the prior over an edge's place, take steps in proportion, and learn a margin in time."""
    groups, rate = [], LEARNING_RATE * float(np.clip((boxes / FULL_RATE_BOXES) ** 0.5, 0.5, 1))
    for name, weight in network.named_parameters():
        weight.requires_grad &= not name.startswith(FROZEN)
        if weight.requires_grad:
            scale = float(weight.detach().square().mean().sqrt()) / USUAL_WEIGHT
            groups.append(dict(params=weight, lr=rate * max(1, scale)))
    return torch.optim.Adam(groups, fused=True)


def _choose_min_gain(network: Tightener, cases: Sequence[Cases]) -> None:
    """The network is too sure of itself on images that it has not seen, most of all where labels vary."""

    def kept(min_gain: float) -> float:
        network.change(min_gain=min_gain)
        return np.concatenate([_tried(network, case.right()).right for case in cases]).mean()

    network.change(min_gain=MIN_GAINS[bisect_left(MIN_GAINS[:-1], KEPT_IOU, key=kept)])


def loosened(truths: Boxes, rng: Generator) -> Boxes:
    """As a detector or a hasty hand would draw them."""
    spreads, margins = (rng.uniform(*bounds, (len(truths), 1)) for bounds in (SPREADS, MARGINS))
    outwards = (margins + spreads * rng.normal(size=truths.shape)).clip(min=-DEEPEST_CUT)
    return truths + _sides(truths) * outwards * [-1, -1, 1, 1]


def _sides(boxes: Boxes) -> Boxes:
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def _drawn(items: Sized, count: int, rng: Generator) -> NDArray[np.intp]:
    """Positions in ``items``. None comes twice before all have come once."""
    return np.resize(rng.permutation(len(items)), count)


def _sample(example: Example, shift: float, rng: Generator) -> tuple[Tensor, Tensor, list[str | None], Tensor]:
    image, reduction = example.pixels()
    *_, truths, phrases = example.taken(_drawn(example.truths, BOXES_AN_IMAGE, rng))
    truths = truths / reduction
    # The network mirrors left and right itself.
    if rng.random() < TRANSPOSED_SHARE:
        image, truths = image.mT, truths[:, [1, 0, 3, 2]]
    if rng.random() < UPSIDE_DOWN_SHARE:
        image, truths = image.flip(1), truths[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, image.shape[1]] * 2
    boxes = loosened(truths, rng) + _sides(truths) * np.tile(rng.uniform(-shift, shift, (len(truths), 2)), 2)
    phrases = [None if rng.random() < NO_PHRASE_SHARE else phrase for phrase in phrases]
    return image, torch.tensor(boxes).float(), phrases, torch.tensor(truths).float()


def _cases(example: Example, count: int, rng: Generator) -> Cases:
    """``count`` loosened boxes, and then up to half as many true ones, each at most once."""
    rows = _drawn(example.truths, count, rng)
    right = rows[: min(len(example.truths), max(1, count // 2))]
    boxes = np.concatenate([loosened(example.truths[rows], rng), example.truths[right]])
    return Cases(example.taken(np.concatenate([rows, right])), boxes, count)


@torch.no_grad()
def _tried(network: RefineNetwork, cases: Cases) -> Trial:
    example, boxes, loose = cases
    image, reduction = example.pixels()
    (result,) = network.eval()([image], [torch.tensor(boxes).float()], [example.phrases], reductions=[reduction])
    ious = paired_iou(result.boxes.cpu().numpy(), example.truths)
    inside = boxes.clip(0, [reduction * image.shape[2], reduction * image.shape[1]] * 2)
    return Trial(paired_iou(inside, example.truths)[:loose], ious[:loose], ious[loose:])
