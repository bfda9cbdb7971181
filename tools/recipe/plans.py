"""How much is trained, and on what: one plan for a processor, and one for a GPU."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sources import DOMAINS

from optibox_mm.refiner.default.close_up.network import EARLY_STAGES


@dataclass(frozen=True, kw_only=True)
class Run:
    """Its rate warms up, and then falls to 0."""

    rounds: Sequence[Sequence[tuple[int, int]]]
    """The resolutions and depths of each iteration in turn. The first of an iteration teaches its others."""
    iterations: int
    rate: float
    detected_share: float = 0.0
    """How often a thing that the detector found is shown with the detector's box."""

    @property
    def depth(self) -> int:
        return max(depth for views in self.rounds for _, depth in views)


@dataclass(frozen=True, kw_only=True)
class Plan:
    shares: Mapping[str, float]
    """How often each source's boxes are shown. With a share for "segmented", SAM first labels the photos."""
    generated: int
    """Scenes, of which each takes 0.7 MB."""
    runs: Sequence[Run]
    """Each goes on from the one before. The file keeps the blocks that the last one uses."""
    frozen: Sequence[str]
    batch_size: int
    weight_decay: float
    mask_weight: float

    def with_iterations(self, total: int) -> "Plan":
        scale = total / sum(run.iterations for run in self.runs)
        return replace(self, runs=[replace(run, iterations=math.ceil(run.iterations * scale)) for run in self.runs])


def _in_turn(depth: int, *resolutions: int) -> list[list[tuple[int, int]]]:
    return [[(resolution, depth)] for resolution in resolutions]


PLANS = {
    "processor": Plan(
        shares={"coco": 0.39, "coco_lowres": 0.2, "openimages": 0.06, "turned": 0.05, "pasted": 0.02, "drawn": 0.08}
        | dict.fromkeys(DOMAINS, 0.2 / len(DOMAINS)),
        generated=2000,
        runs=[
            Run(rounds=_in_turn(7, 96, 64, 128, 96, 64, 96, 128), iterations=6300, rate=2.8e-4),
            Run(rounds=_in_turn(5, 128, 96, 128), iterations=900, rate=2e-4),
            Run(
                rounds=_in_turn(5, 96, 128, 64, 96, 128, 64, 96, 160), iterations=3300, rate=2.4e-4, detected_share=0.65
            ),
        ],
        frozen=EARLY_STAGES,
        batch_size=32,
        weight_decay=0.05,
        mask_weight=0.5,
    ),
    "gpu": Plan(
        shares={"coco": 0.19, "coco_lowres": 0.12, "openimages": 0.04, "segmented": 0.22}
        | {"turned": 0.15, "pasted": 0.08, "drawn": 0.12}
        | dict.fromkeys(DOMAINS, 0.08 / len(DOMAINS)),
        generated=14_000,
        runs=[Run(rounds=[[(160, 5), (96, 5), (64, 5)]], iterations=6000, rate=6e-4, detected_share=0.65)],
        frozen=(),
        batch_size=256,
        weight_decay=0.1,
        mask_weight=1.0,
    ),
}
