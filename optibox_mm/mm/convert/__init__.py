"""Other projects' weights as MMDetection checkpoints."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from mmdet.datasets import CocoDataset
from safetensors.torch import load_file

from optibox_mm.errors import InputError, located
from optibox_mm.io.writing import written_whole
from optibox_mm.mm.compat.checkpoints import load_checkpoint
from optibox_mm.mm.convert import authors, darknet, detr
from optibox_mm.nn.hub import limit_timeouts

DETR_MODELS = ("facebook/detr-resnet-50",)


def convert(source: str, out: Path) -> None:
    """``source`` is one of `DETR_MODELS`, Darknet's yolov3.weights, or a checkpoint of ReSC's or One-Stage's code."""
    classes: tuple[str, ...] = ()
    if source in DETR_MODELS:
        limit_timeouts()
        weights = detr.converted(load_file(hf_hub_download(source, "model.safetensors")))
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
