import itertools
import runpy
import shutil
import sys
import time
from unittest.mock import Mock, patch

import pytest

pytest.importorskip("mmdet")

from mmengine.registry import init_default_scope

import optibox_mm.plugin  # noqa: F401

# isort: split
from made_data import ROOT
from made_grounding import offline_config, write_data


@pytest.fixture(autouse=True)
def mmdet_scope(tmp_path, monkeypatch):
    init_default_scope("mmdet")
    # Configs write to work_dirs/.
    monkeypatch.chdir(tmp_path)
    # Laying out a config's text takes most of a small run's time.
    monkeypatch.setattr("mmengine.config.config.FormatCode", lambda text, **_: (text, False), raising=False)


@pytest.fixture(autouse=True, scope="session")
def a_second_for_each_run():
    """mmengine names a run by its second. Runs of one name share a logger, and so an earlier test's closed stdout."""
    clock = Mock(wraps=time, time=itertools.count(int(time.time())).__next__)
    with patch("mmengine.runner.runner.time", clock):
        yield


@pytest.fixture(scope="session")
def grounding_files(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("grounding"))


@pytest.fixture
def shipped(grounding_files, encoders, edge_folder, tmp_path, monkeypatch):
    """Reads a shipped grounder config, with all that it names in place."""
    monkeypatch.setenv("OPTIBOX_DATA", str(grounding_files / "data"))
    shutil.copytree(grounding_files / "work_dirs", tmp_path / "work_dirs")
    return lambda name: offline_config(name, encoders, edge_folder)


@pytest.fixture
def run(monkeypatch):
    """Runs a script of tools/, with some of its constants replaced."""

    def run_script(name, *arguments, **replaced):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        main = runpy.run_path(str(ROOT / "tools" / name))["main"]
        main.__wrapped__.__globals__.update(replaced)
        main()

    return run_script
