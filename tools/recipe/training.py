"""One close-up learns several resolutions and depths."""

from pathlib import Path

import torch
from batches import Batch, Batches, any_colours
from plans import Plan, Run
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from optibox_mm.io.writing import written_whole
from optibox_mm.nn.boxes import to_frame
from optibox_mm.nn.precision import fastest_precision
from optibox_mm.refiner.default.close_up.network import CloseUp, crop_positions
from optibox_mm.refiner.default.close_up.view import Look, View
from optibox_mm.refiner.default.losses import distribution_loss, mask_loss

# Of the rate. The encoder knows much already, and the edge reader nothing.
RATE_FACTORS = {"patches": 0.4, "places": 0.4, "stages": 0.4, "reader": 5.0, "prior": 5.0}
WARM_UP_SHARE, CHECKPOINT_INTERVAL = 0.03, 100


def train(close_up: CloseUp, batches: Batches, plan: Plan, run: Run, checkpoint: Path) -> None:
    """Continues from ``checkpoint`` if that exists."""
    device = batches.truths.device
    rounds = [[_TrainingView(*view).to(device) for view in views] for views in run.rounds]
    for name in plan.frozen:
        close_up.get_submodule(name).requires_grad_(False)
    optimiser = _optimiser(close_up.train(), plan)
    first = _restore(checkpoint, close_up, optimiser) if checkpoint.exists() else 0
    torch.manual_seed(first)
    for iteration in tqdm(range(first, run.iterations), "training", run.iterations, initial=first, disable=None):
        done = (iteration + 0.5) / run.iterations
        for group in optimiser.param_groups:
            group["lr"] = run.rate * group["factor"] * min(done / WARM_UP_SHARE, 1 - done)
        batch = batches.draw(plan.batch_size, run.detected_share)
        teacher, views = None, rounds[iteration % len(rounds)]
        for position, view in enumerate(views):
            with fastest_precision(device):
                look = view(
                    close_up, batches.pyramids, batch.queries, batch.queries.boxes, (iteration + position) % 2 == 1
                )
            loss = sum(view.losses(look, batch.truths).values()) + plan.mask_weight * view.mask_loss(look, batch)
            if teacher is None:
                teacher = look.prediction.edge_logits.detach().softmax(-1)
            else:
                loss = loss + distribution_loss(look.prediction.edge_logits, teacher)
            loss.mean().backward()
            if position == iteration % len(views):
                batches.outputs[batch.rows] = look.boxes.detach()
        nn.utils.clip_grad_norm_(close_up.parameters(), 3.0)
        optimiser.step()
        optimiser.zero_grad()
        if (iteration + 1) % CHECKPOINT_INTERVAL == 0 or iteration + 1 == run.iterations:
            _save(checkpoint, close_up, optimiser, iteration + 1)
    close_up.eval()


class _TrainingView(View):
    cells: Tensor

    def __init__(self, resolution: int, depth: int) -> None:
        super().__init__(resolution, depth, any_colours)
        centres = crop_positions(resolution // 4)
        self.register_buffer("cells", torch.cartesian_prod(centres, centres).flip(1).view(1, len(centres), -1, 2))

    def mask_loss(self, look: Look, batch: Batch) -> Tensor:
        # The crop's frame in the units of the true box, which its mask fills.
        start, end = to_frame(look.frames, batch.truths)[:, None, None].chunk(2, -1)
        grid = (start + end) / 2 + (end - start) / 2 * self.cells
        masks = functional.grid_sample(batch.masks[:, None], grid, align_corners=False)[:, 0]
        return mask_loss(look.prediction.mask_logits, masks) * batch.masks.flatten(1).any(1)


def _optimiser(close_up: CloseUp, plan: Plan) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, weight in close_up.named_parameters():
        decay = plan.weight_decay if weight.ndim > 1 and name.endswith("weight") else 0.0
        groups.setdefault((RATE_FACTORS.get(name.split(".")[0], 1.0), decay), []).append(weight)
    options = [dict(params=weights, factor=factor, weight_decay=decay) for (factor, decay), weights in groups.items()]
    return torch.optim.AdamW(options, betas=(0.9, 0.98), fused=True)


def _save(checkpoint: Path, close_up: CloseUp, optimiser: torch.optim.Optimizer, iteration: int) -> None:
    with written_whole(checkpoint) as scratch:
        torch.save([close_up.state_dict(), optimiser.state_dict(), iteration], scratch)


def _restore(checkpoint: Path, close_up: CloseUp, optimiser: torch.optim.Optimizer) -> int:
    weights, moments, iteration = torch.load(checkpoint, "cpu", weights_only=True)
    close_up.load_state_dict(weights)
    optimiser.load_state_dict(moments)
    return iteration
