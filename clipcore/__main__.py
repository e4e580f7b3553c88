"""The command line in a process of its own, which may skip what would slow a run."""

import gc
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

SWITCH_INTERVAL = 2e-4  # seconds; the readers need the interpreter often, and briefly
BLAS_SPIN = "18"  # idle BLAS threads sleep after 2**18 cycles; by default they starve the readers
YOUNG_OBJECTS = 500_000  # between collections of garbage, of which the imports make little


class WithoutPandas:
    """An import hook. If pandas is installed, pyarrow imports it: a third of a short run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line runs without pandas", name=name)


def script() -> NoReturn:
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", BLAS_SPIN)  # read when NumPy is imported
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(SWITCH_INTERVAL)
    sys.meta_path.insert(0, WithoutPandas())
    from clipcore.cli import main

    status = main()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # unloading is slow, and a thread may be waiting on a pipe that stays open


if __name__ == "__main__":
    script()
