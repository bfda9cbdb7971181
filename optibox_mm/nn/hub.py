"""Loading from the Hugging Face Hub or a local folder."""

import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from optibox_mm.errors import InputError

# Trained weights fit the very encoder that they were trained on, so a later upload must not replace it.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
# In seconds. A socket's wait overflows from 25 days.
LONGEST_TIMEOUT = 10**6


def limit_timeouts() -> None:
    """With a huge timeout, set to mean none, httpcore2 2.19 cannot connect at all."""
    from huggingface_hub import constants

    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), LONGEST_TIMEOUT))


def download(name: str, *files: str) -> Path:
    """The folder that holds these files of a Hub repository."""
    from huggingface_hub import snapshot_download

    limit_timeouts()
    fetch = partial(snapshot_download, name, allow_patterns=list(files))
    # The cache comes first, since any request stalls without a network.
    with suppress(OSError, ValueError):
        cached = Path(fetch(local_files_only=True))
        if all((cached / file).exists() for file in files):
            return cached
    return Path(fetch())


def load_weights(loader: Any, name: str) -> Any:
    """Load a model, and refuse one that transformers would leave partly random."""
    model, report = load_pretrained(loader, name, output_loading_info=True)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"{name!r} has no weights for {reprlib.repr(missing)}")
    return model


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Call a transformers class's ``from_pretrained``, without ever running code that comes with the model.

    The cache comes first, since any request stalls or fails without a network.
    """
    load, revision = partial(loader.from_pretrained, trust_remote_code=False, **options), REVISIONS.get(name, "main")
    limit_timeouts()
    # A missing file or a failed request surfaces as almost any error, from three libraries.
    with _quiet():
        with suppress(Exception):
            if (folder := _cached_folder(name, revision)) and not _lacks_vocabulary(cached := load(folder)):
                return cached
        try:
            return load(name, revision=revision)
        except Exception as error:
            reason = (str(error).strip() or repr(error)).splitlines()[0]
            raise InputError(f"cannot load {name!r} from the Hugging Face Hub or a folder: {reason}") from error


def _cached_folder(name: str, revision: str) -> str | None:
    """Loading from it makes no request, whereas ``local_files_only`` still makes one."""
    from huggingface_hub import try_to_load_from_cache

    config = None if os.path.isdir(name) else try_to_load_from_cache(name, "config.json", revision=revision)
    return os.path.dirname(config) if isinstance(config, str) else None


def _lacks_vocabulary(loaded: Any) -> bool:
    """transformers 5 builds a tokenizer of special tokens alone if only the model's files are cached."""
    tokenizer = getattr(loaded, "tokenizer", loaded)
    return hasattr(tokenizer, "all_special_ids") and len(tokenizer) <= len(tokenizer.all_special_ids)


@contextmanager
def _quiet() -> Iterator[None]:
    # Imported here, since they take seconds and not every model needs them.
    from huggingface_hub import utils as hub
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    had_download_bars = not hub.are_progress_bars_disabled()
    # transformers reports the pooler and classifier weights that an encoder leaves unused, under a bar of its own.
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if had_download_bars:
        hub.enable_progress_bars()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
        if not had_download_bars:
            hub.disable_progress_bars()
