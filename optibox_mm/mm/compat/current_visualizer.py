"""A Runner leaves its data set's classes on its visualizer, but the "current" one is whichever was created last."""

from functools import wraps
from typing import Any

from mmengine.runner import Runner
from mmengine.visualization import Visualizer


def apply() -> None:
    call_hook = Runner.call_hook

    @wraps(call_hook)
    def call_hook_with_own_visualizer(self: Any, *args: Any, **kwargs: Any) -> None:
        if (name := self.visualizer.instance_name) in Visualizer._instance_dict:
            Visualizer._instance_dict.move_to_end(name)
        call_hook(self, *args, **kwargs)

    Runner.call_hook = call_hook_with_own_visualizer
