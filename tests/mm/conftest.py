import pytest

pytest.importorskip("mmdet")

from mmengine.registry import init_default_scope

import optibox_mm.plugin  # noqa: F401


@pytest.fixture(autouse=True)
def mmdet_scope(tmp_path, monkeypatch):
    init_default_scope("mmdet")
    # Configs write to work_dirs/.
    monkeypatch.chdir(tmp_path)
