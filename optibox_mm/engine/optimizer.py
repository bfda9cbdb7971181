"""Per-parameter learning rates without the cost of one optimiser call a parameter."""

from typing import Any

from mmdet.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MergedGroupsConstructor(DefaultOptimWrapperConstructor):
    """Reads ``paramwise_cfg`` as usual, then joins the parameters with equal options into one group."""

    def add_params(self, params: list[dict[str, Any]], module: nn.Module, prefix: str = "", **kwargs: Any) -> None:
        super().add_params(params, module, prefix, **kwargs)
        if not prefix:
            merged: dict[str, dict[str, Any]] = {}
            for group in params:
                options = {key: value for key, value in group.items() if key != "params"}
                merged.setdefault(repr(options), {**options, "params": []})["params"] += group["params"]
            params[:] = merged.values()
