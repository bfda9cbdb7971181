"""Machines without a network, or with a GPU that torch cannot use."""

import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from made_data import python

from optibox_mm import InputError
from optibox_mm.errors import Notice
from optibox_mm.nn.devices import choose_device
from optibox_mm.nn.hub import REVISIONS, load_pretrained


def test_a_gpu_without_kernels_is_not_chosen(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nadvice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.warns(Notice, match="running on the CPU.*no kernel image"):
        assert choose_device(None) == torch.device("cpu")
    with pytest.raises(InputError, match=r"no kernel image.*device$"):
        choose_device("cuda")


@pytest.mark.parametrize("cache", ["whole", "without the tokenizer", "of another revision"])
def test_the_network_is_asked_only_for_what_the_cache_lacks(cache, encoders, tmp_path, monkeypatch):
    name, whole, downloads = "sentence-transformers/all-MiniLM-L6-v2", encoders["phrase_encoder"], []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    revision = "0" * 40 if cache == "of another revision" else REVISIONS[name]
    lacking = shutil.ignore_patterns("tok*", "vocab*") if cache == "without the tokenizer" else None
    shutil.copytree(whole, tmp_path / f"models--{name.replace('/', '--')}/snapshots" / revision, ignore=lacking)

    def from_pretrained(source, revision=None, **_):
        downloads.extend([revision] * (source == name))
        return transformers.AutoTokenizer.from_pretrained(whole if source == name else source)

    assert load_pretrained(SimpleNamespace(from_pretrained=from_pretrained), name).tokenize("red dog") == ["red", "dog"]
    assert downloads == [REVISIONS[name]] * (cache != "whole")


def test_a_huge_timeout_still_reaches_the_hub(tmp_path, monkeypatch):
    asked = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as server:
        Thread(target=server.handle_request, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        loader = SimpleNamespace(from_pretrained=lambda name, **_: hf_hub_download(name, "a.json", endpoint=endpoint))
        with pytest.raises(InputError, match="cannot load"):
            load_pretrained(loader, "our/model")
    assert asked == ["/our/model/resolve/main/a.json"]


def test_the_hub_s_libraries_are_imported_only_to_load_from_it():
    modules = python("-c", "import sys, optibox_mm.nn.hub, optibox_mm.cli.refine; print(*sys.modules)").split()
    assert not {"transformers", "huggingface_hub", "timm", "torchvision"} & set(modules)
