"""The thesis's single-step warm-up."""

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from optibox_mm.models import RefineHead


@HOOKS.register_module()
class RefineStepsHook(Hook):
    """Train every refine head with a single step until ``multi_step_epoch`` epochs have passed."""

    def __init__(self, *, multi_step_epoch: int) -> None:
        self.multi_step_epoch = multi_step_epoch
        self._full_steps: dict[RefineHead, int | None] = {}

    def before_train(self, runner: Runner) -> None:
        self._full_steps = {head: head.train_steps for head in runner.model.modules() if isinstance(head, RefineHead)}

    def before_train_epoch(self, runner: Runner) -> None:
        for head, steps in self._full_steps.items():
            head.train_steps = steps if runner.epoch >= self.multi_step_epoch else 1
