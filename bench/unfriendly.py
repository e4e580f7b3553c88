"""The default regressions beside their definition, on random unfriendly tables.

`python bench/unfriendly.py [TABLES] [FIRST SEED]` prints each miss, and then a table.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import streams  # noqa: E402

SIZES = [30_000, 60_000, 120_000]


def main(count=300, first=0):
    results = defaultdict(list)
    for seed in range(first, first + count):
        table = streams.draw(seed, SIZES[seed % len(SIZES)])
        reference, kind = table.reference(), "quantile" if table.oracle.kinked else "smooth"
        for interface in streams.EXACT + streams.REREAD + streams.ONE_PASS:
            model = streams.learn(table, interface)
            gap, loss = streams.compare(table, model, reference)
            if interface in streams.EXACT:
                path, is_miss = "exact", loss > 1 + 1e-8 if kind == "quantile" else gap > 0.01
            elif interface in streams.REREAD:
                path, is_miss = "read again", gap > (1 if kind == "quantile" else 0.5)
            else:
                path, is_miss = "one pass", loss > 1.01 or gap > 4
            if is_miss:
                print(f"{table.label}, {interface}: {gap:.2f} errors, loss {loss:.4f}", flush=True)
            results[path, kind].append((gap, loss, model.n_passes_))
    print("path, loss | fits | gap: median, 99%, worst | worst loss | passes: mean, most")
    for (path, kind), rows in sorted(results.items()):
        gaps, losses, passes = np.transpose(rows)
        print(
            f"{path}, {kind} | {len(rows)} | {np.quantile(gaps, [0.5, 0.99, 1]).round(2)} | "
            f"{losses.max():.4f} | {passes.mean():.2f}, {passes.max():.0f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
