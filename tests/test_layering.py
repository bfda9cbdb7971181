import ast

from made_data import ROOT

REGISTERED = {"plugin", "compat", "models", "datasets", "evaluation", "engine"}
FORBIDDEN = ("mmdet", "mmcv", "mmengine", *(f"optibox_mm.{name}" for name in REGISTERED))


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_plain_packages_never_import_mmdetection():
    package = ROOT / "optibox_mm"
    users = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0].removesuffix(".py") not in REGISTERED
        and any(name.startswith(FORBIDDEN) for name in imports_of(path))
    }
    assert users == {"cli/finetune.py", "cli/pack.py"}
