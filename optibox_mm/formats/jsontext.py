"""JSON and JSON Lines, with errors that name the place."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from optibox_mm.errors import InputError, located

MAX_LINE_CHARACTERS = 16_000_000


@contextmanager
def reading(place: object, layout: str) -> Iterator[None]:
    """Report whatever shows that ``place`` is not laid out as ``layout`` as an `InputError`."""
    with located(place):
        try:
            yield
        except InputError:
            raise
        except UnicodeDecodeError as error:
            raise InputError("not UTF-8 text; save it as UTF-8") from error
        except KeyError as error:
            raise InputError(f"not {layout}: {error} is missing") from error
        except RecursionError as error:
            raise InputError("nested too deeply") from error
        except (ValueError, TypeError, AttributeError, IndexError, SyntaxError) as error:
            raise InputError(f"not {layout}: {error}") from error


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def read_json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each line's place, for messages, and its object. Blank lines are skipped."""
    with reading(path, "JSON Lines"), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if not line.isspace():
                with reading(f"line {number}", "one JSON object on one line"):
                    record = _parse_line(line)
                yield f"{path}: line {number}", record


def _parse_line(line: str) -> dict[str, Any]:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"longer than {MAX_LINE_CHARACTERS:,} characters")
    record = json.loads(line.strip(), object_pairs_hook=_without_repeats)
    if not isinstance(record, dict):
        raise TypeError(f"found a {type(record).__name__}")
    return record


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"the key {key!r} appears twice")
        fields[key] = value
    return fields
