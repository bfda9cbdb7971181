"""From a training checkpoint to a refiner folder."""

import json
from pathlib import Path

from optibox_mm.compat.checkpoints import load_checkpoint
from optibox_mm.errors import InputError
from optibox_mm.refiner.folder import save_folder

# Where torch keeps what `RefineHead.get_extra_state` returns.
DESCRIPTION_KEY = "_extra_state"


def pack_checkpoint(checkpoint: Path, folder: Path, *, half: bool = False) -> None:
    """Write the checkpoint's refine head as a new refiner folder."""
    content = load_checkpoint(str(checkpoint), "cpu")
    weights = content.get("state_dict", content)
    owners = [key.removesuffix(DESCRIPTION_KEY) for key in weights if key.endswith(DESCRIPTION_KEY)]
    heads = [owner for owner in owners if any(key.startswith(f"{owner}network.") for key in weights)]
    if len(heads) != 1:
        raise InputError(f"{checkpoint} must hold one refine head, and holds {len(heads)}")
    description = json.loads(weights[heads[0] + DESCRIPTION_KEY].numpy().tobytes())
    prefix = f"{heads[0]}network."
    own = {key.removeprefix(prefix): weight for key, weight in weights.items() if key.startswith(prefix)}
    save_folder(folder, description, own, half=half)
