"""From a training checkpoint to a refiner folder or an LSTM folder."""

from pathlib import Path

from optibox_mm.compat.checkpoints import load_checkpoint
from optibox_mm.errors import InputError
from optibox_mm.stored import EXTRA_STATE_KEY, from_tensor, save_folder


def pack_checkpoint(checkpoint: Path, folder: Path, *, bits: int = 32) -> None:
    """Write the checkpoint's refine head, or else its LSTM, as a new folder."""
    content = load_checkpoint(str(checkpoint), "cpu")
    weights = content.get("state_dict", content)
    owners = [key.removesuffix(EXTRA_STATE_KEY) for key in weights if key.endswith(EXTRA_STATE_KEY)]
    heads = {own: f"{own}network." for own in owners if any(key.startswith(f"{own}network.") for key in weights)}
    found = heads or {own: own for own in owners if f"{own}forwards.weight_hh_l0" in weights}
    if len(found) != 1:
        raise InputError(f"{checkpoint} must hold one refine head or one LSTM, and holds {len(found)}")
    ((owner, prefix),) = found.items()
    description = from_tensor(weights[owner + EXTRA_STATE_KEY])
    # An LSTM's words stay with its weights.
    description.pop("words", None)
    own = {key.removeprefix(prefix): weight for key, weight in weights.items() if key.startswith(prefix)}
    save_folder(folder, description, own, bits=bits)
