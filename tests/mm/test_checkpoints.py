import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from optibox_mm import InputError


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.fixture(params=["file", "url"])
def load(request, tmp_path, monkeypatch):
    """Save something, and load it back as mmengine does."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        folder = f"http://127.0.0.1:{server.server_port}" if request.param == "url" else tmp_path

        def round_trip(content):
            torch.save(content, tmp_path / "saved.pth")
            return CheckpointLoader.load_checkpoint(f"{folder}/saved.pth", map_location="cpu")

        yield round_trip
        server.shutdown()


def test_log_history_and_numpy_values_load(load):
    loaded = load({"history": HistoryBuffer([1.0, 3.0], [1, 1]), "best": np.float32(0.5), "palette": np.arange(3)})
    assert (loaded["history"].statistics("mean"), loaded["best"], loaded["palette"].tolist()) == (2, 0.5, [0, 1, 2])


@pytest.mark.parametrize("payload", [Calls(exec, "open('ran', 'w')"), Calls(getattr, HistoryBuffer, "__init__")])
def test_code_in_a_checkpoint_is_refused(load, payload):
    with pytest.raises(InputError, match="more than weights"):
        load({"state_dict": {}, "meta": payload})
    assert not Path("ran").exists()


def test_config_text_that_resuming_would_run_is_dropped(load):
    assert load({"meta": {"config": "open('ran', 'w')", "iter": 3}}) == {"meta": {"iter": 3}}
