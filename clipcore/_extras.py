"""The message for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this needs clipcore's {extra!r} extra ({error}); "
            f'run pip install ".[{extra}]" in clipcore\'s folder'
        ) from error
