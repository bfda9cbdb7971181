"""Slow work, kept as it is done."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from optibox_mm.jobs.resume import opened_progress

THREADS = 2
Job = TypeVar("Job")


def stored_results(work: Callable[[Job], Any], jobs: Mapping[str, Job], store: Path) -> dict[str, Any]:
    """Each job's result, by its name, as JSON would give it back."""
    with opened_progress(store) as progress, ThreadPoolExecutor(THREADS) as pool:
        new = [name for name in jobs if progress.get(name.encode()) is None]
        results = pool.map(lambda name: work(jobs[name]), new)
        for name, result in zip(new, tqdm(results, store.name, len(new), disable=None), strict=True):
            progress.put(name.encode(), result)
        return {name: progress.get(name.encode()) for name in jobs}
