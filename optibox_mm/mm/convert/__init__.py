"""Other projects' weights as MMDetection checkpoints."""

from pathlib import Path

import torch
from mmdet.datasets import CocoDataset
from safetensors.torch import load_file

from optibox_mm.errors import InputError, located
from optibox_mm.io.weight_folders import WEIGHTS_FILE
from optibox_mm.io.writing import written_whole
from optibox_mm.mm.compat.checkpoints import load_checkpoint
from optibox_mm.mm.convert import authors, darknet, detr
from optibox_mm.nn.hub import download

DETR_MODELS = ("facebook/detr-resnet-50",)


def convert(source: str, out: Path) -> None:
    """``source`` is one of `DETR_MODELS`, Darknet's yolov3.weights, or a checkpoint of ReSC's or One-Stage's code."""
    classes: tuple[str, ...] = ()
    if source in DETR_MODELS:
        weights = detr.converted(load_file(download(source, WEIGHTS_FILE) / WEIGHTS_FILE))
        classes = CocoDataset.METAINFO["classes"]
    elif not Path(source).is_file():
        raise InputError(f"{source} is neither a file nor {' nor '.join(DETR_MODELS)}")
    elif source.endswith(".weights"):
        weights = darknet.read_weights(Path(source))
    else:
        checkpoint = load_checkpoint(source, "cpu")
        with located(source):
            weights = authors.converted(checkpoint)
    with written_whole(out) as scratch:
        torch.save({"state_dict": weights, "meta": {"dataset_meta": {"classes": classes}}}, scratch)
