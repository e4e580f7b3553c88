"""A progress bar for a pass over a source."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec

from clipcore.data.batch import Batch
from clipcore.data.source import Source

LONG = 2.0  # seconds


def with_progress(source: Source, at_once: bool = False) -> Iterator[Batch]:
    """On a terminal or in a notebook, once the work is long: the bytes done, or else the rows."""
    is_watched = "ipykernel" in sys.modules or sys.stderr is not None and sys.stderr.isatty()
    if not (is_watched and find_spec("tqdm")):
        yield from source
        return
    from tqdm import tqdm

    total, delay = source.n_bytes or None, 0 if at_once else LONG
    unit = "B" if total else " rows"
    with tqdm(total=total, unit=unit, unit_scale=True, leave=False, delay=delay) as bar:
        for batch in source:
            yield batch
            bar.update(batch.table.n_bytes if batch.table and total else batch.end - batch.start)
