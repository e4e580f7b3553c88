"""Times rivals in turn on one thread, and prints one table of ratios beside the targets."""

from collections import defaultdict

import pytest
from threadpoolctl import threadpool_limits

TABLES = defaultdict(list)
RATIOS = []  # every comparison: its ratio over its target, and its row


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def tables():
    """Each title's rows, as dicts, to be printed at the end."""
    return TABLES


@pytest.fixture
def race(benchmark, request):
    """Benchmark `ours`, with every rival run before each round so that all meet the same load.

    A runner is (function, rows). A rival is name: (runner, target), where the target is the
    least acceptable ratio of its best time per row to ours, or None. The test's
    ``benchmark(timer=...)`` mark names the clock.
    """
    clock = request.node.get_closest_marker("benchmark").kwargs["timer"]

    def run(path, case, ours, rivals, rounds=4):
        best = dict.fromkeys(rivals, float("inf"))

        def time_rivals():
            for name, ((function, rows), _) in rivals.items():
                start = clock()
                function()
                best[name] = min(best[name], (clock() - start) / rows)

        benchmark.group = path
        benchmark.pedantic(ours[0], setup=time_rivals, rounds=rounds)
        if benchmark.disabled:
            return
        own = benchmark.stats["min"] / ours[1]
        for name, (_, target) in rivals.items():
            ratio = benchmark.extra_info[name] = best[name] / own
            row = {"path": path, "case": case, "ns per row": f"{own * 1e9:,.1f}", "rival": name}
            row["ratio"] = f"{ratio:,.{0 if ratio >= 100 else 2}f}"
            row["target"] = f"{target:.3g}{' MISSED' if ratio < target else ''}" if target else ""
            RATIOS.append((ratio / target if target else float("inf"), row))

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    speed = [row for _, row in sorted(RATIOS, key=lambda pair: pair[0])]
    tables = {"The rival's time over ours, worst first": speed} if speed else {}
    for title, rows in (tables | TABLES).items():
        terminalreporter.section(title)
        names = list(dict.fromkeys(name for row in rows for name in row))
        lines = [names, *([row.get(name, "") for name in names] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            terminalreporter.line(" | ".join(map(str.ljust, line, widths)))
