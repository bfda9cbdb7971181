"""Saving a detector's boxes as proposals for `GroundeR`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from optibox_mm.files import check_output
from optibox_mm.formats import native, odvg
from optibox_mm.refiner.boxes import best_distinct


@METRICS.register_module()
class ProposalWriter(BaseMetric):
    """Writes each image's ``count`` best boxes, whatever their classes, to ``file`` as one ODVG detection line."""

    default_prefix = "proposals"

    def __init__(self, *, file: str, count: int = 50, nms_iou: float = 0.6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.file, self.count, self.nms_iou = Path(file), count, nms_iou
        check_output(self.file, inputs=())

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            found = sample["pred_instances"]
            boxes = best_distinct(found["bboxes"], found["scores"], self.count, self.nms_iou)
            self.results.append((os.path.basename(sample["img_path"]), boxes.tolist()))

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        by_image = dict(results)
        native.write_lines(self.file, (odvg.detection_line(*own) for own in by_image.items()))
        return {"images": float(len(by_image))}
