"""The default refiner: search if asked, refine in steps, then keep or replace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from optibox_mm.errors import InputError
from optibox_mm.nn.boxes import clip, confine, overlap, sizes
from optibox_mm.nn.chunks import by_column, take, updated_where
from optibox_mm.nn.frozen import Frozen
from optibox_mm.nn.language.word_vectors import WordVectors
from optibox_mm.nn.pyramids import Pyramids
from optibox_mm.refiner.default.close_up.network import EDGE_PLACE, FULL_DEPTH, CloseUp
from optibox_mm.refiner.default.close_up.view import SIZE_VALUES, Estimate, Look, View
from optibox_mm.refiner.default.keep import keep_or_replace
from optibox_mm.refiner.network import Queries, Refined, RefineNetwork, Settings

# A further step counts for nothing at ``settled_iou``, and fully this far below it, so that no result jumps.
SETTLING_RANGE = 0.1
# The close-up cannot see the edges of a truth that it overlaps less.
MIN_TRAINING_IOU = 0.3
# With ``small_crops``, a box gets a crop of this side if that holds all of its pixels.
SMALL_RESOLUTION = 64


@dataclass(frozen=True, kw_only=True)
class TightenerSettings(Settings):
    steps: int = 2
    resolution: int = 128
    small_crops: bool = False
    depth: int = 7
    settled_iou: float = 1.0
    flip: bool = False
    min_gain: float = 0.005
    robust: bool = False
    search: bool | str = False
    image_encoder: str | None = None
    phrase_encoder: str | None = None
    words: int = 30522
    words_init: str = "sentence-transformers/all-MiniLM-L6-v2"
    close_up_init: str | None = "facebook/sam2.1-hiera-tiny"


class Context(NamedTuple):
    pyramids: Pyramids
    images: Sequence[Tensor]


class Tightener(RefineNetwork):
    """Tightens boxes that are on their objects, from a crop around each.

    Args:
        settings: Its settings.
        search: The network that ``settings.search`` names. Like a frozen encoder, it is neither trained nor stored.
    """

    settings_type = TightenerSettings
    settings: TightenerSettings
    predicts_quality = True
    bfloat16_parts = ("close_up",)

    def __init__(self, settings: TightenerSettings, search: RefineNetwork | None = None) -> None:
        if not 1 <= settings.depth <= FULL_DEPTH:
            raise InputError(f"depth must be from 1 to {FULL_DEPTH}, not {settings.depth}")
        super().__init__(settings)
        self.search = None if search is None else Frozen(search)
        self.phrase_encoder = WordVectors(settings.words)
        self.close_up = CloseUp(WordVectors.channels + SIZE_VALUES, settings.depth)
        self.view, self.small_view = (View(side, settings.depth) for side in (settings.resolution, SMALL_RESOLUTION))

    def change(self, **settings: Any) -> None:
        super().change(**settings)
        self.view = View(self.settings.resolution, self.settings.depth).to(self.device).train(self.training)

    def init_weights(self) -> None:
        # These import transformers, which takes seconds.
        from optibox_mm.nn.language.phrase_vectors import TransformerVectors
        from optibox_mm.refiner.default.close_up.sam_start import load_sam, start_from_sam

        self.phrase_encoder.distil(TransformerVectors(self.settings.words_init))
        if self.settings.close_up_init:
            start_from_sam(self.close_up, load_sam(self.settings.close_up_init))

    def encode_images(self, images: Sequence[Tensor], features: Tensor | None) -> Any:
        return Context(Pyramids.of(images, self.device), () if self.search is None else images)

    def encode_phrases(self, phrases: Sequence[str | None]) -> Tensor:
        """The search's vectors, if there is one, follow the close-up's."""
        vectors = self.phrase_encoder(phrases)
        return vectors if self.search is None else torch.cat([vectors, self.search.model.encode_phrases(phrases)], 1)

    def refine(self, context: Context, queries: Queries, steps: int) -> Refined:
        if self.search is not None and steps:
            queries = queries._replace(boxes=self._searched(context, queries))
        estimate = self._refined_in_steps(context.pyramids, queries, steps)
        min_gain = self.settings.min_gain if steps else torch.inf
        boxes, quality = keep_or_replace(queries.boxes, estimate, min_gain, self.settings.robust)
        return Refined(clip(boxes, queries.image_sizes), quality)

    def _searched(self, context: Context, queries: Queries) -> Tensor:
        assert self.search is not None
        search = self.search.model
        search.full_precision = self.full_precision
        queries = queries._replace(phrases=queries.phrases[:, WordVectors.channels :])
        return search.refine_images(context.images, None, queries, search.settings.steps).boxes

    def _refined_in_steps(self, pyramids: Pyramids, queries: Queries, steps: int) -> Estimate:
        """With no steps to take, one look still rates the boxes as they are."""
        # The export takes neither one tensor twice nor a constant.
        estimate = Estimate(*(queries.boxes.clone() for _ in Estimate._fields))
        for step in range(max(steps, 1)):
            for view, is_due in self._views(queries.boxes):
                is_due = is_due & (self._unrest(estimate) > 0) if step else is_due
                estimate = updated_where(is_due, partial(self._step, view, pyramids, step), queries, estimate)
        return estimate

    def _views(self, boxes: Tensor) -> list[tuple[View, Tensor]]:
        """Each view, and which boxes it looks at."""
        longest = sizes(boxes).amax(1)
        if not self.settings.small_crops or self.settings.resolution <= SMALL_RESOLUTION:
            return [(self.view, torch.ones_like(longest, dtype=torch.bool))]
        is_small = longest < SMALL_RESOLUTION * EDGE_PLACE
        return [(self.view, ~is_small), (self.small_view, is_small)]

    def _step(self, view: View, pyramids: Pyramids, step: int, queries: Queries, last: Estimate) -> Estimate:
        """Every second look is in a mirror, so that its errors differ from those of the look before."""
        estimate = view.estimate(self._look(view, pyramids, queries, last.boxes, mirror=step % 2 == 1))
        if self.settings.flip:
            other = view.estimate(self._look(view, pyramids, queries, last.boxes, mirror=step % 2 == 0))
            estimate = by_column(lambda one, two: (one + two) / 2, estimate, other)
        if not step:
            return estimate
        weight = self._unrest(last)[:, None]
        return by_column(lambda old, new: old.lerp(new, weight), last._replace(frames=last.boxes), estimate)

    def _unrest(self, estimate: Estimate) -> Tensor:
        return ((self.settings.settled_iou - overlap(estimate.frames, estimate.boxes)) / SETTLING_RANGE).clamp(0, 1)

    def _look(self, view: View, pyramids: Pyramids, queries: Queries, boxes: Tensor, *, mirror: bool) -> Look:
        queries = queries._replace(phrases=queries.phrases[:, : WordVectors.channels])
        return view(self.close_up, pyramids, queries, boxes, mirror)

    def losses(self, context: Context, queries: Queries, truths: Tensor, steps: int) -> dict[str, Tensor]:
        truths = confine(truths, queries.image_sizes, 1.0)
        found = [
            losses
            for view, rows in self._views(queries.boxes)
            if rows.any()
            for losses in self._step_losses(view, context.pyramids, take(queries, rows), truths[rows], steps)
        ]
        return {name: torch.cat([losses[name] for losses in found]).mean() for name in found[0]}

    def _step_losses(
        self, view: View, pyramids: Pyramids, queries: Queries, truths: Tensor, steps: int
    ) -> Iterator[dict[str, Tensor]]:
        """A third of the boxes take each further step, so that the network learns from its own results too."""
        boxes = queries.boxes
        for _ in range(steps):
            look = self._look(view, pyramids, queries, boxes, mirror=bool(torch.rand(()) < 0.5))
            is_near = overlap(look.frames, truths) > MIN_TRAINING_IOU
            yield {name: values * is_near for name, values in view.losses(look, truths).items()}
            rows = torch.randperm(len(boxes), device=boxes.device)[: 1 + len(boxes) // 3]
            queries, boxes, truths = take(queries, rows), look.boxes.detach()[rows], truths[rows]
