"""Saying so when weights are scored on images that they may have learnt from."""

import logging
from collections.abc import Iterator
from typing import Any

from mmdet.registry import HOOKS
from mmengine.config import ConfigDict
from mmengine.hooks import Hook
from mmengine.logging import print_log
from mmengine.runner import Runner

from optibox_mm.mm.configs import datasets_in
from optibox_mm.refiner.folder import learnt_from_benchmarks

SHIPPED_ON_COCO = "this refiner learnt from some images of COCO val2017 and of RefCOCO's val and test splits"
SHIPPED_ON_FLICKR = "this refiner learnt from some images of Flickr30k's training split"
YOLO_ON_COCO = "this grounder starts from a YOLOv3 that learnt from COCO's training images, which RefCOCO's are among"
COCO_MARKS = "coco", "train2014", "val2014", "val2017"


@HOOKS.register_module()
class OverlapNoticeHook(Hook):
    """Logs each known overlap after the figures. It knows a data set by the names of its files."""

    priority = "LOWEST"

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        _log(runner.cfg, "val_dataloader")

    def after_test_epoch(self, runner: Runner, metrics: Any = None) -> None:
        _log(runner.cfg, "test_dataloader")


def overlaps(model: ConfigDict, dataset: ConfigDict) -> Iterator[str]:
    model = model.get("module", model)
    head, detector = model.get("refine_head", {}), model.get("detector", model)
    met_benchmarks = learnt_from_benchmarks(head.get("pretrained"), head.get("search"))
    for source in datasets_in(dataset):
        annotations = str(source.get("ann_file")).lower()
        is_coco = any(mark in f"{annotations} {source.get('data_prefix')}" for mark in COCO_MARKS)
        if is_coco and met_benchmarks:
            yield SHIPPED_ON_COCO
        if is_coco and detector.get("type") == "YOLOGrounder" and detector["backbone"]["type"] == "Darknet":
            yield YOLO_ON_COCO
        if "flickr" in annotations and "train" in annotations and met_benchmarks:
            yield SHIPPED_ON_FLICKR


def _log(config: Any, loader: str) -> None:
    for overlap in dict.fromkeys(overlaps(config.model, config[loader].dataset)):
        print_log(f"These figures may be too high: {overlap}.", "current", logging.WARNING)
