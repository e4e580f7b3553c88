"""`Model`, and what it promises a method: further passes."""

import inspect
import pickle
from dataclasses import asdict, dataclass

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import clipcore
import clipcore.dask
from clipcore import ClippedLinearRegression, ClippedTweedieRegression
from clipcore.data.cells import CellError
from clipcore.methods.estimate import Estimate
from clipcore.parameters import KINDS

N = 70_000  # enough for two threads
X, Y = np.arange(N, dtype=float)[:, None], np.ones(N)
FRAME = pd.DataFrame({"a": X[:, 0], "y": Y})


@dataclass(frozen=True)
class Sum:
    n_rows: int = 0
    total: float = 0.0
    turn: int = 1


class ThreePasses:
    """Its coefficient is the sum of X, and its intercept the pass that made it."""

    kind, State, merges_well = "three", Sum, True
    between_passes = staticmethod(lambda: None)

    def __init__(self, d, settings, state=None):
        self.settings = settings
        self.n_rows, self.total, self.turn = asdict(state or Sum()).values()

    def update(self, X, y=None, weights=None, scramble=False, share=None, extras=None):
        assert not (scramble and self.turn > 1)
        rows = X if share is None else np.array_split(X, share[1])[share[0]]
        self.n_rows, self.total = self.n_rows + len(rows), self.total + rows.sum()

    def estimate(self):
        coef, intercept = np.array([[self.total]]), np.array([self.turn])
        return Estimate(self.settings, coef, intercept, self.n_rows, 0)

    def state(self, keep_rows):
        return Sum(self.n_rows, self.total, self.turn)

    @classmethod
    def from_state(cls, d, settings, state):
        return cls(d, settings, state)

    @classmethod
    def merged(cls, shards, settings):
        (turn,) = {shard.turn for shard in shards}
        state = Sum(sum(s.n_rows for s in shards), sum(s.total for s in shards), turn)
        return cls(1, settings, state)

    def again(self, before):
        if self.turn == 3:
            return None
        self.between_passes()
        start = before or ThreePasses(1, self.settings)
        start.turn = self.turn + 1
        return start


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setattr("clipcore.admission.choose_method", lambda d, settings: ThreePasses)
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("all.csv", index=False)
    return ClippedLinearRegression()


def assert_read(model, passes, copies=1):
    assert (model.n_passes_, model.intercept_) == (passes, passes)
    assert (model.n_samples_seen_, model.coef_[0]) == (copies * N, copies * X.sum())


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_arrays_are_read_again(model, n_jobs):
    assert_read(model.set_params(n_jobs=n_jobs).fit(X, Y), 3)
    assert model.partial_fit(X, Y).n_passes_ == 1


def test_dask_partitions_are_read_again(model):
    assert_read(clipcore.dask.fit(model, da.from_array(X, 20_000), da.from_array(Y, 20_000)), 3)


@pytest.mark.parametrize(
    "source",
    [
        "all.csv",
        FRAME,
        pl.from_pandas(FRAME),
        pa.table(FRAME),
        {"a": X[:, 0], "y": Y},
        [FRAME],
        [(X, Y)],
    ],
    ids=lambda source: type(source).__name__,
)
def test_files_and_tables_are_read_again(model, source):
    assert_read(model.fit_stream(source), 3)


def test_other_sources_are_read_once(model):
    with open("all.csv", "rb") as file:
        sources = [file, iter([FRAME]), pa.table(FRAME).to_reader(), iter([(X, Y)])]
        for copies, source in enumerate(sources, 1):
            assert_read(model.fit_stream(source), 1, copies)


def test_a_later_pass_starts_from_the_rows_before_the_source(model):
    assert_read(model.partial_fit(X, Y).fit_stream("all.csv"), 3, copies=2)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a,y\n1,1\n", "1 rows instead of 70,000"),
        ("a,y\n1,one\n", "failed .*'one' is not a number"),
    ],
)
def test_a_source_that_changes_leaves_the_earlier_pass(
    model, tmp_path, monkeypatch, text, complaint
):
    monkeypatch.setattr(
        ThreePasses, "between_passes", lambda _: (tmp_path / "all.csv").write_text(text)
    )
    with pytest.raises(ValueError, match=f"pass 2 .*{complaint}.*keeps the fit of pass 1"):
        model.fit_stream("all.csv")
    assert_read(model, 1)


@pytest.mark.parametrize(
    ("column", "value"), [("a", "inf"), ("a", "text"), ("y", "-1"), ("w", "-1")]
)
def test_an_error_about_a_cell_has_its_place_in_fields(tmp_path, column, value):
    cells = {"a": "1", "y": "1", "w": "1"} | {column: value}
    path = tmp_path / "rows.csv"
    path.write_text(f"a,y,w\n1,2,3\n,2,3\n{','.join(cells.values())}\n")
    with pytest.raises(CellError) as caught:
        ClippedTweedieRegression().fit_stream(path, weight="w")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.origin, error.row, error.column) == (str(path), 4, column)


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
def test_an_estimator_has_its_kinds_parameters(kind):
    signature = inspect.signature(getattr(clipcore, kind.title))
    assert {name: p.default for name, p in signature.parameters.items()} == kind.defaults
    assert list(signature.parameters) == list(kind.defaults)
