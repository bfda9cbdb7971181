import pytest
import torch
from mmdet.registry import MODELS
from safetensors.torch import load_file

from optibox_mm.cli import main


def saved(path, settings, value):
    head = MODELS.build(dict(settings, type="EdgeRefineHead"))
    for weight in head.network.state_dict().values():
        weight.fill_(value)
    torch.save({"state_dict": head.state_dict(prefix="refine_head.")}, path)
    return str(path)


def test_averaging_gives_the_mean_weights_and_the_first_counters(edge_settings, tmp_path):
    first, *others = (saved(tmp_path / f"{value}.pth", edge_settings, value) for value in (1, 2, 9))
    main(["pack", first, str(tmp_path / "mean"), "--average-with", *others])
    for weight in load_file(tmp_path / "mean/model.safetensors").values():
        assert weight.unique().tolist() == pytest.approx([4 if weight.is_floating_point() else 1])


@pytest.mark.parametrize("change", [{"width": 8}, {"stopper": True}])
def test_different_networks_are_not_averaged(edge_settings, tmp_path, change):
    first, other = saved(tmp_path / "a.pth", edge_settings, 1), saved(tmp_path / "b.pth", edge_settings | change, 1)
    with pytest.raises(SystemExit, match=r"b\.pth holds another network"):
        main(["pack", first, str(tmp_path / "mean"), "--average-with", other])
    assert not (tmp_path / "mean").exists()
