"""Accuracy at every IoU, before and after refinement."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import torch
from mmdet.registry import METRICS
from mmdet.structures.bbox import get_box_tensor
from mmengine.evaluator import BaseMetric
from numpy.typing import NDArray

from optibox_mm.errors import InputError
from optibox_mm.scoring import match_one_to_one, paired_iou, score

Array = NDArray[Any]


@METRICS.register_module()
class GroundingMetric(BaseMetric):
    """Reports `optibox_mm.scoring.score`. Boxes that come with ``target_bboxes`` are scored against those.

    Args:
        pairing: How a detector's boxes meet the truth. ``"best"`` is grounding: each label's top-scoring box against
            the union of that label's true boxes, and a miss if it has none. ``"matched"`` is detection: boxes claim
            true ones of their label one to one, by score and before refinement, and the rest are not scored.
        min_iou: The overlap that a match needs.
        min_score: The score that a match needs.
    """

    default_prefix = "grounding"

    def __init__(
        self,
        *,
        pairing: Literal["best", "matched"] = "best",
        min_iou: float = 0.3,
        min_score: float = 0.05,
        **kwargs: Any,
    ) -> None:
        if pairing not in ("best", "matched"):
            raise InputError(f"pairing is 'best' or 'matched', not {pairing!r}")
        super().__init__(**kwargs)
        self.pairing, self.min_iou, self.min_score = pairing, min_iou, min_score

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            predicted = sample["pred_instances"]
            boxes = np.stack([_array(predicted.get(key, predicted["bboxes"])) for key in ("input_bboxes", "bboxes")], 1)
            if "target_bboxes" in predicted:
                pairs: Any = zip(boxes, _array(predicted["target_bboxes"]), strict=True)
            else:
                pairs = self._pairs(boxes, predicted, sample["gt_instances"])
            # One entry a sample, so that mmengine can drop the samples it repeated to fill the last batch.
            self.results.append([paired_iou(before_and_after, truth) for before_and_after, truth in pairs])

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        before, after = np.reshape([ious for sample in results for ious in sample], (-1, 2)).T
        # mmengine writes an integer metric to its JSON log as null.
        return {name: float(value) for name, value in score(before, after).items()}

    def _pairs(
        self, boxes: Array, predicted: dict[str, Any], annotated: dict[str, Any]
    ) -> Iterator[tuple[Array, Array]]:
        scores, labels = _array(predicted["scores"]), _array(predicted["labels"])
        true_boxes, true_labels = _array(annotated["bboxes"]), _array(annotated["labels"])
        by_score = np.argsort(-scores, kind="stable")
        for label in np.unique(true_labels):
            truths, rows = true_boxes[true_labels == label], by_score[labels[by_score] == label]
            if self.pairing == "best":
                union = np.hstack([truths[:, :2].min(0), truths[:, 2:].max(0)])
                yield boxes[rows[0]] if len(rows) else np.zeros((2, 4)), union
            else:
                own = boxes[rows[scores[rows] >= self.min_score]]
                yield from (
                    (own[row], truths[truth]) for row, truth in match_one_to_one(own[:, 0], truths, self.min_iou)
                )


def _array(values: Any) -> Array:
    return values if isinstance(values, np.ndarray) else get_box_tensor(values).to("cpu", torch.float64).numpy()
