"""Writing that never leaves half a file behind."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from optibox_mm.errors import InputError


@contextmanager
def written_whole(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to ``target`` only if the block succeeds."""
    if target.exists() and not (target.is_file() or target.is_dir()):
        # Renaming over a device or a pipe, such as /dev/stdout, would replace it.
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".optibox-", dir=target.parent))
    try:
        yield scratch / target.name
        (scratch / target.name).replace(target)
    finally:
        shutil.rmtree(scratch)


def refuse_to_overwrite(output: Path, *inputs: Path) -> None:
    """Raise, before any work is done, if the file ``output`` is a folder or one of ``inputs`` under any name."""
    if output.is_dir():
        raise InputError(f"{output} is a folder; name a file to write")
    if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
        raise InputError(f"{output} is an input, and inputs are never overwritten; choose another output")
