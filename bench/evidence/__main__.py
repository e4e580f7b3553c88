"""Regenerate the tables of docs/evidence.md and the figures in docs/figures."""

import argparse
import shutil
import tempfile
from pathlib import Path
from time import process_time

from threadpoolctl import threadpool_limits

from bench.evidence import comparison, horizon, martingales, tails
from bench.evidence.report import Report

STUDIES = {"comparison": comparison, "horizon": horizon, "tails": tails, "martingales": martingales}

parser = argparse.ArgumentParser(prog="python -m bench.evidence", description=__doc__)
parser.add_argument("--only", choices=STUDIES, help="run one study")
parser.add_argument("--quick", action="store_true", help="a tenth of the runs, into a new folder")
options = parser.parse_args()

folder = Path(__file__).parents[2] / "docs"
if options.quick:
    folder = Path(shutil.copy(folder / "evidence.md", tempfile.mkdtemp())).parent
with threadpool_limits(1):
    for name in [options.only] if options.only else STUDIES:
        study, start = STUDIES[name], process_time()
        study.run(Report(folder), study.RUNS // (10 if options.quick else 1))
        print(f"{name}: {process_time() - start:.0f} s", flush=True)
print(f"Wrote {folder / 'evidence.md'} and {folder / 'figures'}")
