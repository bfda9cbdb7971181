"""A refine head on its own, for training and testing on given boxes."""

from typing import Any

from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.model import BaseModel
from torch import Tensor

from optibox_mm.errors import InputError


@MODELS.register_module()
class BoxRefiner(BaseModel):
    """Refines each sample's ``proposals``, as `PackRefineInputs` makes them, into its ``pred_instances``."""

    def __init__(self, *, refine_head: dict[str, Any], data_preprocessor: dict[str, Any] | None = None) -> None:
        super().__init__(data_preprocessor or dict(type="BaseDataPreprocessor", non_blocking=True))
        self.refine_head = MODELS.build(refine_head)

    def forward(self, inputs: list[Tensor], data_samples: list[DetDataSample], mode: str = "tensor") -> Any:
        proposals = [sample.proposals for sample in data_samples]
        if mode == "loss":
            return self.refine_head.loss(inputs, proposals)
        results = self.refine_head.predict(inputs, proposals)
        if mode == "tensor":
            return tuple(result.bboxes for result in results)
        for sample, result in zip(data_samples, results, strict=True):
            sample.pred_instances = result
        return data_samples

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if not any(key.startswith(f"{prefix}refine_head.") for key in state_dict):
            raise InputError("the checkpoint holds no refine head, so it matches none of the model's weights")
        super()._load_from_state_dict(state_dict, prefix, *args)
