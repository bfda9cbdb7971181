"""Loading from the Hugging Face Hub or a local folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from optibox_mm.errors import InputError


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Call a transformers class's ``from_pretrained``, without ever running code that comes with the model."""
    with _quiet():
        try:
            return loader.from_pretrained(name, trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(f"cannot load {name!r} from the Hugging Face Hub or a folder: {reason}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    # transformers reports the pooler and classifier weights that an encoder leaves unused, under a bar of its own.
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
