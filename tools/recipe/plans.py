"""How much is trained, and on what: one plan for a processor, and one for a GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sources import DOMAINS

from optibox_mm.refiner.default.close_up.network import EARLY_STAGES


@dataclass(frozen=True, kw_only=True)
class Plan:
    shares: Mapping[str, float]
    """How often each source's boxes are shown. With a share for "segmented", SAM first labels the photos."""
    generated: int
    """Scenes, of which each takes 0.7 MB."""
    rounds: Sequence[Sequence[tuple[int, int]]]
    """The resolutions and depths of each iteration in turn. The first of an iteration teaches its others."""
    frozen: Sequence[str]
    iterations: int
    batch_size: int
    rate: float
    weight_decay: float
    mask_weight: float
    cut_depth: int | None = None
    """The blocks of the third stage that are left for a last, short run, to make the file smaller."""

    def runs(self) -> list["Plan"]:
        if self.cut_depth is None:
            return [self]
        rounds = [[(resolution, self.cut_depth)] for resolution in (128, 96, 128)]
        return [self, replace(self, rounds=rounds, iterations=-(-self.iterations // 7), rate=0.7 * self.rate)]


PLANS = {
    "processor": Plan(
        shares={"coco": 0.39, "coco_lowres": 0.2, "openimages": 0.06, "turned": 0.05, "pasted": 0.02, "drawn": 0.08}
        | dict.fromkeys(DOMAINS, 0.2 / len(DOMAINS)),
        generated=2000,
        rounds=[[(resolution, 7)] for resolution in (96, 64, 128, 96, 64, 96, 128)],
        frozen=EARLY_STAGES,
        iterations=6300,
        batch_size=32,
        rate=2.8e-4,
        weight_decay=0.05,
        mask_weight=0.5,
        cut_depth=5,
    ),
    "gpu": Plan(
        shares={"coco": 0.19, "coco_lowres": 0.12, "openimages": 0.04, "segmented": 0.22}
        | {"turned": 0.15, "pasted": 0.08, "drawn": 0.12}
        | dict.fromkeys(DOMAINS, 0.08 / len(DOMAINS)),
        generated=14_000,
        rounds=[[(160, 7), (96, depth), (64, other)] for depth, other in ((7, 4), (7, 4), (4, 7), (4, 7))],
        frozen=(),
        iterations=6000,
        batch_size=256,
        rate=6e-4,
        weight_decay=0.1,
        mask_weight=1.0,
    ),
}
