"""`Refiner`: the refiner for people who do not use MMDetection."""

import os
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from optibox_mm.errors import InputError, Notice, located
from optibox_mm.formats.fields import Box, checked_numbers, checked_phrase, in_order, refuse_fractions
from optibox_mm.io.images import load_image, opened_image
from optibox_mm.io.reduced import Reduced, decoded_for
from optibox_mm.io.weight_folders import save_folder
from optibox_mm.nn.chunks import by_column, joined, take
from optibox_mm.nn.devices import choose_device
from optibox_mm.refiner.adapters import ClassNames, refine_results
from optibox_mm.refiner.folder import describe, load_network
from optibox_mm.refiner.network import Refined, RefineNetwork

Phrases = Iterable[str | None] | None


class Request(NamedTuple):
    """One image's arguments, already checked. The (H, W, 3) pixels are ``reduction`` times smaller than the boxes."""

    pixels: NDArray[np.uint8]
    boxes: Sequence[Any]
    phrases: Sequence[str | None]
    captions: Sequence[str | None] | None = None
    reduction: int = 1


class Refiner(nn.Module):
    """Tightens boxes.

    Example:
        >>> refiner = Refiner.from_pretrained()
        >>> result = refiner("photo.jpg", [[30, 40, 220, 310]], ["a dog"])
        >>> result.boxes, result.quality
    """

    def __init__(self, network: RefineNetwork) -> None:
        super().__init__()
        self.network = network
        self.eval()

    @classmethod
    def from_pretrained(
        cls,
        name: str | Path = "default",
        *,
        device: str | torch.device | None = None,
        full_precision: bool = False,
        **settings: Any,
    ) -> "Refiner":
        """Load a preset (``fast``, ``default``, ``precise`` or ``research``), a refiner folder or a Hub id.

        Args:
            name: Which refiner.
            device: Where it runs; by default CUDA if present, else the CPU.
            full_precision: Compute in float32, even where bfloat16 is faster.
            settings: Replace the stored ones, as ``image_encoder`` and ``phrase_encoder`` do with local folders.
        """
        target, network = choose_device(device), load_network(name, **settings)
        network.full_precision = full_precision
        return cls(network.to(target))

    def save_pretrained(self, folder: str | Path) -> None:
        """Write a new refiner folder."""
        save_folder(Path(folder), describe(self.network), self.network.state_dict())

    def train(self, mode: bool = True) -> "Refiner":
        """Stay in evaluation mode inside a model that trains; to train, use ``network`` directly."""
        return super().train(False)

    @torch.no_grad()
    def forward(
        self,
        image: Any,
        boxes: Any,
        phrases: Phrases = None,
        *,
        caption: str | Phrases = None,
        steps: int | None = None,
    ) -> Refined:
        """Return new boxes in the same frame and order, on the device that ``boxes`` is on.

        Args:
            image: A path, a PIL image, an (H, W, C) array or a (C, H, W) tensor, in RGB.
            boxes: (N, 4) pixel xyxy.
            phrases: What each box shows. None, for one box or for all, refines without a phrase.
            caption: The sentence that the phrases are from, or one for each box. A caption's boxes are judged together.
            steps: The most steps that a box takes; by default the refiner's own setting.
        """
        return self._refined([_checked(image, boxes, phrases, caption)], [boxes], steps)[0]

    @torch.no_grad()
    def refine_batch(
        self,
        images: Sequence[Any],
        boxes: Sequence[Any],
        phrases: Sequence[Phrases] | None = None,
        captions: Sequence[str | Phrases] | None = None,
        *,
        steps: int | None = None,
    ) -> list[Refined]:
        """Several calls in one, which is faster. Each argument has an entry for each image; sizes may differ."""
        columns = [images, boxes, *([None] * len(images) if texts is None else texts for texts in (phrases, captions))]
        if any(isinstance(column, str) or len(column) != len(images) for column in columns):
            raise InputError("images, boxes and any phrases and captions must be lists with one entry an image")
        checked = []
        for position, arguments in enumerate(zip(*columns, strict=True)):
            with located(f"image {position}"):
                checked.append(_checked(*arguments))
        return self._refined(checked, boxes, steps) if checked else []

    @torch.no_grad()
    def refine_checked(self, requests: Sequence[Request], *, steps: int | None = None) -> list[Refined]:
        """For the commands, whose readers have checked each box. The results are on the CPU."""
        return self._refined(requests, [None] * len(requests), steps)

    def _refined(self, requests: Sequence[Request], given: Sequence[Any], steps: int | None) -> list[Refined]:
        for request in requests:
            _notice_empty_boxes(request)
        images = [torch.from_numpy(request.pixels).permute(2, 0, 1) for request in requests]
        boxes = [torch.tensor(request.boxes, dtype=torch.float32).view(-1, 4) for request in requests]
        phrases, reductions = [request.phrases for request in requests], [request.reduction for request in requests]
        captions = [request.captions or [None] * len(request.boxes) for request in requests]
        results = self.network(images, boxes, phrases, steps, captions=captions, reductions=reductions)
        # One transfer for the batch, since each one waits for the device.
        devices = [rows.device if isinstance(rows, Tensor) else torch.device("cpu") for rows in given]
        copies = {device: by_column(partial(Tensor.to, device=device), joined(results)) for device in set(devices)}
        spans = pairwise(accumulate(map(len, boxes), initial=0))
        return [take(copies[device], slice(*span)) for device, span in zip(devices, spans, strict=True)]

    def refine_detections(
        self, image: Any, detections: Any, *, class_names: ClassNames | None = None, steps: int | None = None
    ) -> Any:
        """Return a copy of supervision's `Detections`, or of a post-processed transformers result, with new boxes.

        ``class_names`` gives the phrases of detections that have only ids, as a model's ``config.id2label`` does.
        """
        return refine_results(partial(self, image, steps=steps), detections, class_names)


def _checked(image: Any, boxes: Any, phrases: Phrases, caption: str | Phrases) -> Request:
    checked = _checked_boxes(boxes)
    texts = _checked_phrases(phrases, len(checked))
    captions = _checked_phrases([caption] * len(texts) if isinstance(caption, str) else caption, len(texts), "caption")
    pixels, reduction = _decoded(image, checked)
    return Request(pixels, checked, texts, captions, reduction)


def _decoded(image: Any, boxes: list[Box]) -> Reduced:
    if isinstance(image, str | os.PathLike):
        with opened_image(image) as opened:
            return decoded_for(opened, boxes)
    return Reduced(load_image(image))


def _checked_boxes(boxes: Any) -> list[Box]:
    rows = boxes.tolist() if hasattr(boxes, "tolist") else boxes
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        raise InputError(f"boxes must be (N, 4), not {type(boxes).__name__}")
    numbers = []
    for position, row in enumerate(rows):
        with located(f"boxes[{position}]"):
            if isinstance(row, int | float):
                raise InputError("boxes must be (N, 4); put a single box in a list")
            values = [v.tolist() if hasattr(v, "tolist") else v for v in row] if isinstance(row, Iterable) else row
            numbers.append(checked_numbers(values))
    # First, since fractions are often a centre and a size, which as corners end before they start.
    refuse_fractions(numbers)
    return [in_order(box, f"boxes[{position}]") for position, box in enumerate(numbers)]


def _checked_phrases(phrases: Phrases, count: int, kind: str = "phrase") -> list[str | None]:
    if phrases is None:
        return [None] * count
    if isinstance(phrases, str) or not isinstance(phrases, Iterable):
        raise InputError(f"{kind}s must be a list with one entry a box, not {type(phrases).__name__}")
    checked = []
    for position, phrase in enumerate(phrases):
        with located(f"{kind}s[{position}]"):
            checked.append(checked_phrase(phrase))
    if len(checked) != count:
        unmatched = f"boxes[{len(checked)}] has no {kind}" if len(checked) < count else f"{kind}s[{count}] has no box"
        raise InputError(f"{count} boxes but {len(checked)} {kind}s: {unmatched}")
    return checked


def _notice_empty_boxes(request: Request) -> None:
    height, width = (request.reduction * side for side in request.pixels.shape[:2])
    empty = [b for b in request.boxes if min(b[2], width) <= max(b[0], 0) or min(b[3], height) <= max(b[1], 0)]
    if empty:
        first = [round(value, 2) for value in empty[0]]
        message = f"{len(empty)} box(es) with no area inside the {width}x{height} image, first {first}, left unchanged"
        warnings.warn(message, Notice, 1)
