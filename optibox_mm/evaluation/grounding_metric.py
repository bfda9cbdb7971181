"""Accuracy at every IoU, before and after refinement."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from optibox_mm.scoring import paired_iou, score


@METRICS.register_module()
class GroundingMetric(BaseMetric):
    """Reports `optibox_mm.scoring.score` for each box against its ``target_bboxes`` row."""

    default_prefix = "grounding"

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            predicted = sample["pred_instances"]
            before, after, truths = (
                torch.as_tensor(predicted[key]).cpu().numpy() for key in ("input_bboxes", "bboxes", "target_bboxes")
            )
            # One entry a sample, so that mmengine can drop the samples it repeated to fill the last batch.
            self.results.append(np.stack([paired_iou(before, truths), paired_iou(after, truths)]))

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        before, after = np.hstack([np.empty((2, 0)), *results])
        return score(before, after)
