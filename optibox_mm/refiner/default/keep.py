"""How far each box follows the close-up's estimate. Every decision is continuous, so rounding cannot flip one."""

import torch
from torch import Tensor

from optibox_mm.nn.boxes import sizes
from optibox_mm.refiner.default.close_up.view import Estimate
from optibox_mm.refiner.network import Refined

# No result overlaps the box that it came from by less. The margin leaves room for rounding in files.
MIN_OVERLAP, OVERLAP_MARGIN = 0.5, 0.02
# Chosen on validation cases: a given edge's usual error, in sides, and the error to expect of a new one, in spreads.
GIVEN_ERROR, EXPECTED_ERROR = 0.125, 0.7
# With ``robust``, the whole move, in sides, at which the given edge has its usual error.
USUAL_MOVE = 0.25
# A box moves by at most this many times its sure gain, which also limits what rounding can do.
STEEPNESS = 4


def keep_or_replace(given: Tensor, estimate: Estimate, min_gain: float, robust: bool) -> Refined:
    """A box stays exactly unless it is sure to gain ``min_gain`` in IoU, and from there it follows ever more fully.

    Lengths are shares of the given box's sides. To first order, an edge's error is then the IoU that it costs.
    """
    sides = sizes(given).repeat(1, 2)
    moves, spreads = ((estimate.boxes - given) / sides).nan_to_num(0), (estimate.spreads / sides).nan_to_num(1)
    sure_gain = (moves.abs() - spreads).clamp(min=0).sum(1, keepdim=True)
    whole_move = moves.abs().sum(1, keepdim=True)
    share = STEEPNESS * (sure_gain - min_gain) / (whole_move + 1e-9)
    # The given edge is evidence too, and each counts by its precision. An estimate that is both far and doubtful has
    # more often outlined something else than found a loose box.
    doubts = spreads / GIVEN_ERROR * (whole_move / USUAL_MOVE if robust else 1)
    made = bounded(moves * share.clamp(0, 1) / (1 + doubts**2))
    errors = ((moves - made) ** 2 + (EXPECTED_ERROR * spreads) ** 2).sqrt()
    return Refined(given + sides * made, (-errors.sum(1)).exp())


def bounded(moves: Tensor) -> Tensor:
    """Shorten (N, 4) moves of edges, in shares of the box's sides, until the old and new box overlap enough."""
    inwards = torch.cat([moves[:, :2], -moves[:, 2:]], 1).unflatten(1, (2, 2))
    cuts, growths, least = inwards.clamp(min=0).sum(1), -inwards.sum(1), MIN_OVERLAP + OVERLAP_MARGIN
    # At the share t of the move, (1 + least) × intersection - least × both areas is a t² - b t + c.
    # The overlap is `least` at its first root.
    a = (1 + least) * cuts.prod(1) - least * growths.prod(1)
    b, c = (1 + least) * cuts.sum(1) + least * growths.sum(1), 1 - least
    share = 2 * c / (b + (b**2 - 4 * a * c).clamp(min=0).sqrt()).clamp(min=2 * c)
    return moves * share[:, None]
