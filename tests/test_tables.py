"""Tables with text, gaps, interactions and offsets, against statsmodels' formulas."""

import copy
import json
import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import clipcore
import clipcore.dask
from clipcore import ClippedLinearRegression as Linear
from clipcore import ClippedLogisticRegression as Logistic
from clipcore import ClippedMean, ClippedQuantileRegression, ClippedTweedieRegression, cli, theory
from clipcore.checkpoint import archive
from clipcore.data import levels, records, tables


def policies(n):
    """Sorted so that the first levels come last. The noise is bounded, so nothing is clipped."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n),
            "region": rng.choice(["East", "NA", "North", "South"], n),
            "band": rng.choice([2, 9, 10], n),
            "power": rng.uniform(-1, 1, n),
            "shift": rng.uniform(-1, 1, n),
        }
    )
    north = table.region == "North"
    score = 0.01 * table.age * (1 + north) + 0.4 * north * (table.band == 9) + table["shift"] - 1
    table["y"] = score + rng.uniform(-1, 1, n)
    table["claims"] = rng.poisson(np.exp(score))
    table["lapsed"] = 1 * (score + rng.logistic(size=n) > 0)
    return table.sort_values(["region", "band"], ascending=False, ignore_index=True)


FEATURES = ["age", "region", "band", "power"]
TABLE = policies(3000)
X, Y = TABLE[FEATURES], TABLE.y
OPTIONS = {
    "categorical": ["band"],
    "interactions": [("region", "age"), ("region", "band"), ("age", "power")],
}
FORMULA = "age + region + C(band) + power + region:age + region:C(band) + age:power"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(records, "BLOCK", 1 << 15)
    monkeypatch.setattr(tables, "CELLS", 3000)
    monkeypatch.chdir(tmp_path)


def by_term(values):
    return values.rename(lambda name: name.replace("C(band)", "band").replace("[T.", "["))


def assert_same_fit(model, truth, errors=0.02):
    """Each coefficient is within so many standard errors of the one that has its name."""
    expected, scales = by_term(truth.params), by_term(truth.bse)
    names = [*model.term_names_, "Intercept"][: len(model.term_names_) + model.fit_intercept]
    assert sorted(names) == sorted(expected.index)
    found = np.append(model.coef_, model.intercept_)[: len(names)]
    assert_allclose((found - expected[names]) / scales[names], 0, atol=errors)


def written(table, name):
    getattr(table, f"to_{name.split('.')[1]}")(name, index=False)
    return name


def chunks(table, size=400):
    return [table[start : start + size] for start in range(0, len(table), size)]


def fit_frame(convert):
    return lambda model, t: model.fit(convert(t[FEATURES]), t.y, offset=t["shift"])


def fit_source(convert):
    return lambda model, t: model.fit_stream(convert(t), offset="shift")


def by_partial_fit(model, table):
    for part in chunks(table):
        model.partial_fit(
            part[FEATURES].astype({"region": "category"}), part.y, offset=part["shift"]
        )
    return model


def by_merge(model, table):
    model.set_params(total_rows=len(table))
    return clipcore.merge(fit_frame(pd.DataFrame)(clone(model), part) for part in chunks(table))


def by_resuming(model, table):
    model.set_params(keep_rows=True).fit_stream(table[:1000], offset="shift").save("model")
    model = pickle.loads(pickle.dumps(clipcore.load("model")))
    return model.fit_stream(written(table[1000:], "rest.csv"))


def by_command_line(model, table):
    pairs = ",".join(map(":".join, model.interactions))
    options = f"--categorical band --interactions {pairs} --offset shift --save model"
    options += f" --missing {model.missing}" if model.missing else ""
    assert cli.main(["fit", written(table, "all.csv"), *options.split()]) == 0
    return clipcore.load("model")


ROUTES = {
    "pandas": fit_frame(pd.DataFrame),
    "objects": fit_frame(lambda t: t.astype(object)),
    "nullable": fit_frame(lambda t: t.convert_dtypes()),
    "pandas on Arrow": fit_frame(lambda t: t.convert_dtypes(dtype_backend="pyarrow")),
    "categoricals": fit_frame(lambda t: t.astype({"region": "category", "band": "category"})),
    "polars": fit_frame(pl.from_pandas),
    "polars categorical": fit_frame(lambda t: pl.from_pandas(t).cast({"region": pl.Categorical})),
    "Arrow": fit_frame(pa.table),
    "Arrow batch": fit_frame(pa.record_batch),
    "partial_fit": by_partial_fit,
    "csv": fit_source(lambda t: written(t, "all.csv")),
    "parquet": fit_source(lambda t: written(t, "all.parquet")),
    "polars stream": fit_source(lambda t: pl.from_pandas(t).cast({"region": pl.Categorical})),
    "generator": fit_source(lambda t: iter(chunks(t))),
    "tuples": lambda m, t: m.fit_stream((p[FEATURES], p.y, None, p["shift"]) for p in chunks(t)),
    "merge": by_merge,
    "resumed": by_resuming,
    "dask": lambda m, t: clipcore.dask.fit(m, dd.from_pandas(t, 7), "y", offset="shift"),
    "command line": by_command_line,
}
ROWS = TABLE[[*FEATURES, "shift", "y"]]
GAPPY = ROWS.assign(
    power=ROWS.power.mask((ROWS.index > 2000) & (ROWS.index % 5 == 0)),
    region=ROWS.region.mask(ROWS.index % 7 == 3),
)
FILLED = GAPPY.fillna({"region": "missing"})


def least_squares(table, more=""):
    return smf.ols(f"I(y - Q('shift')) ~ {FORMULA}{more}", table).fit(cov_type="HC1")


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_formulas_fit(route):
    model, truth = ROUTES[route](Linear(**OPTIONS), ROWS), least_squares(ROWS)
    assert_same_fit(model, truth)
    first = "age region[NA] region[North] region[South] band[9] band[10] power region[NA]:age"
    assert list(model.term_names_[:8]) == first.split()
    assert_allclose(model.standard_errors_[:-1], by_term(truth.bse)[model.term_names_], rtol=0.1)
    assert_allclose(
        model.predict(X, TABLE["shift"]), truth.fittedvalues + TABLE["shift"], atol=2e-3
    )


@pytest.mark.parametrize("route", ROUTES)
def test_gaps_are_skipped_or_indicated_on_every_route(route):
    model = ROUTES[route](Linear(**OPTIONS, missing="skip"), GAPPY)
    assert_same_fit(model, least_squares(FILLED.dropna()))
    assert model.n_samples_seen_ == len(FILLED.dropna())
    assert_array_equal(np.isnan(model.predict(GAPPY[FEATURES])), GAPPY.power.isna())
    model = ROUTES[route](Linear(**OPTIONS, missing="indicator"), GAPPY)
    truth = least_squares(FILLED.fillna(0).assign(gap=1.0 * GAPPY.power.isna()), " + gap")
    assert_allclose(model.predict(GAPPY[FEATURES]), truth.fittedvalues, atol=2e-3)
    effect = dict(zip(model.term_names_, model.coef_, strict=True))["power[missing]"]
    assert effect == pytest.approx(truth.params["gap"], abs=2e-3)


@pytest.mark.parametrize("route", ["pandas", "csv", "generator", "merge", "dask"])
def test_a_long_stream_whose_levels_come_late(route):
    rows = policies(80_000)[ROWS.columns]
    model = ROUTES[route](Linear(**OPTIONS, n_jobs=2), rows)
    assert_same_fit(model, least_squares(rows), 0.3)


@pytest.mark.parametrize(
    ("model", "target", "family"),
    [
        (ClippedTweedieRegression(1, **OPTIONS), "claims", sm.families.Poisson()),
        (Logistic(**OPTIONS), "lapsed", sm.families.Binomial()),
    ],
)
def test_glms_with_offsets(model, target, family):
    table = policies(40_000)
    truth = smf.glm(f"{target} ~ {FORMULA}", table, family=family, offset=table["shift"]).fit()
    assert_same_fit(
        clone(model).fit(table[FEATURES], table[target], offset=table["shift"]), truth, 0.3
    )
    model = clone(model).fit_stream(table[:9000], target, FEATURES, offset="shift")
    assert_same_fit(model.fit_stream(written(table[9000:], "rest.csv"), target), truth, 0.5)


def test_softmax_predicts_each_levels_shares():
    labels = np.digitize(Y, [-0.5, 0.5])
    model = Logistic().fit(X[["region"]], labels)
    shares = pd.crosstab(X.region, labels, normalize="index")
    assert_allclose(model.predict_proba(shares.index.to_frame()), shares, atol=0.005)
    with pytest.raises(ValueError, match="offset .* two classes"):
        model.partial_fit(X[["region"]], labels, offset=Y)


def test_offsets_with_plain_arrays():
    numbers, shift = X[["age", "power"]].to_numpy(), TABLE["shift"].to_numpy()
    expected = Linear().fit(numbers, Y - shift)
    model = Linear().partial_fit(numbers[:9], Y[:9], offset=shift[:9])
    model.partial_fit(numbers[9:], Y.to_numpy()[9:], offset=shift[9:])
    lazy = [da.from_array(values, 1000) for values in (numbers, Y.to_numpy(), shift)]
    for found in model, clipcore.dask.fit(Linear(), *lazy[:2], offset=lazy[2]):
        assert_allclose(found.predict(numbers, 2), expected.predict(numbers) + 2, atol=1e-4)
    for offset, complaint in [(shift[1:], "offset has shape"), (-np.inf, "-inf at row 0")]:
        with pytest.raises(ValueError, match=complaint):
            model.partial_fit(numbers, Y, offset=offset)


def test_arrays_take_positions():
    model = Linear(categorical=[1, 2], interactions=[(0, 0)]).fit(X.to_numpy(), Y)
    truth = smf.ols("y ~ age + region + C(band) + power + I(age**2)", TABLE).fit()
    assert_allclose(model.predict(X.to_numpy()), truth.fittedvalues, atol=2e-3)
    assert list(model.term_names_[-4:]) == ["x2[9]", "x2[10]", "x3", "x0:x0"]
    with pytest.raises(ValueError, match="dense array"):
        model.fit(sparse.eye_array(4), Y[:4])


@pytest.mark.parametrize("rows", [[[1], [2], [None], [5]], np.array([[1], [2], [pd.NA], [5]])])
def test_whole_numbers_among_objects_stay_numbers(rows):
    assert_allclose(Linear(missing="skip").fit(rows, [2, 4, 0, 10]).coef_, [2])


def test_without_an_intercept_the_first_category_keeps_every_level():
    model = Linear(fit_intercept=False, categorical="band").fit(X, Y)
    assert_same_fit(model, smf.ols("y ~ 0 + age + region + C(band) + power", TABLE).fit())


@pytest.mark.parametrize(
    "route", ["pandas", "Arrow", "parquet", "generator", "merge", "dask", "enum"]
)
def test_a_categoricals_own_order_picks_the_reference(route):
    order = ["unused", "South", "East", "North", "NA"]
    fit = ROUTES.get(route, fit_frame(lambda t: pl.from_pandas(t).cast({"region": pl.Enum(order)})))
    model = fit(Linear(), ROWS.assign(region=pd.Categorical(ROWS.region, order)))
    assert list(model.term_names_[1:4]) == ["region[East]", "region[North]", "region[NA]"]


@pytest.mark.parametrize("band", [pd.Categorical([1, 2, 3] * 9), ["1", " 2", "3.0"] * 9])
def test_coded_numbers_are_categories(band):
    model = Linear().fit(pd.DataFrame({"band": band}), [0.5, 9.5, 2.5] * 9)
    assert_allclose(model.predict(pd.DataFrame({"band": [2.0, 3.0]})), [9.5, 2.5], atol=1e-6)
    assert_allclose(model.predict(pd.DataFrame({"band": ["other"]})), [12.5 / 3])


def test_padding_and_rows_without_weight_make_no_level():
    frame = pd.DataFrame(
        {"g": ["a", " a", "b ", "b", "", None, "ghost"], "x": [1, 2] * 3 + [np.nan]}
    )
    model = Linear(interactions=[("x", "g")]).fit(frame, [1, 2, 3, 5, 0, 0, 9], [1] * 6 + [0])
    assert list(model.term_names_) == ["g[b]", "g[missing]", "x", "x:g[b]", "x:g[missing]"]


@pytest.mark.parametrize("route", ["pandas", "csv", "merge", "dask", "resumed"])
def test_an_unseen_level_gets_the_average_over_the_rows(route):
    model = ROUTES[route](Linear(**OPTIONS), ROWS)
    row = {"age": 30.0, "region": "North", "band": 9, "power": 0.5}
    regions, bands = X.region.to_numpy(), X.band.to_numpy()

    def average(**changes):
        return model.predict(pd.DataFrame(row | changes)).mean()

    assert average(region=["West"]) == pytest.approx(average(region=regions))
    assert average(band=[77]) == pytest.approx(average(band=bands))
    both = np.mean(
        [average(region=regions, band=band) for band in (2, 9, 10)]
        @ np.diag(3 * X.band.value_counts(normalize=True)[[2, 9, 10]])
    )
    assert average(region=[None], band=77) == pytest.approx(both)


def test_a_gap_that_learning_never_met_is_the_columns_mean():
    model = Linear(missing="indicator").fit(X, Y)
    assert_allclose(model.predict(X.assign(age=np.nan)), model.predict(X.assign(age=X.age.mean())))


CLUTTER = {
    "policy": ([f"P{k}" for k in range(3000)], "identifiers"),
    "user_id": (np.arange(3000), "identifiers"),
    "note": ([f"called about claim number {k % 2000} today" for k in range(3000)], "free text"),
    "start": (pd.to_datetime(np.arange(3000) % 30, unit="D"), "dates"),
    "end": (["1/3/2024", "12/3/2024"] * 1500, "dates"),
    "blank": (np.nan, "empty"),
}


@pytest.mark.parametrize("route", ["frame", "polars", "csv", "parquet", "generator", "dask"])
def test_columns_that_can_be_no_features_are_left_out_and_reported(route):
    table = ROWS.assign(**{name: values for name, (values, _) in CLUTTER.items()})
    frame, model = table.drop(columns=["y", "shift"]), Linear()
    report = ", ".join(f"{name!r} ({holds})" for name, (_, holds) in CLUTTER.items())
    with pytest.warns(UserWarning, match="left out") as caught:
        if route in ("frame", "polars"):
            model.fit(frame if route == "frame" else pl.from_pandas(frame), Y, offset=ROWS["shift"])
        else:
            ROUTES[route](model, table)
    assert len(caught) == 1 and report in str(caught[0].message)
    model.save("model")
    assert report in clipcore.load("model").summary()
    assert list(model.feature_names_in_) == FEATURES
    assert_array_equal(model.predict(frame), model.predict(X))


def test_polars_columns_of_nulls_and_lists_are_left_out():
    frame = pl.DataFrame({"x": [1, 2, 3], "null": [None] * 3, "list": [[1], [2], [3]]})
    with pytest.warns(UserWarning, match="'null' .empty., 'text' .empty., 'list' .values of"):
        frame = frame.insert_column(2, pl.Series("text", [None] * 3, pl.String))
        assert_allclose(Linear().fit(frame, [2, 4, 6]).coef_, [2])


def test_named_columns_are_never_left_out():
    table = pd.DataFrame({"policy": CLUTTER["policy"][0], "start": CLUTTER["start"][0], "y": Y})
    assert len(Linear().fit_stream(table, features=["policy"]).coef_) == 2999
    assert len(Linear(categorical=["start"]).fit(table[["start"]], Y).coef_) == 29
    with pytest.raises(ValueError, match="'start' holds dates"):
        Linear().fit_stream(table, features=["start"])
    with pytest.raises(ValueError, match="no feature column, having left out 'policy'"):
        Linear().fit_stream(table)


def test_a_column_that_starts_empty_is_judged_by_its_later_cells():
    table = ROWS.assign(power=ROWS.power[1500:], region=ROWS.region[1400:])
    expected = ROUTES["pandas"](Linear(missing="indicator"), table)
    for route in ("csv", "generator", "dask"):
        model = ROUTES[route](Linear(missing="indicator"), table)
        assert_array_equal(model.term_names_, expected.term_names_)
        assert_allclose(model.coef_, expected.coef_, atol=1e-3)


@pytest.mark.parametrize("cell", ["#DIV/0!", "$690.12", "twelve"])
@pytest.mark.parametrize("column", ["age", "band"])
@pytest.mark.parametrize("row", [0, 2900])
def test_a_dirty_cell_is_an_error_and_never_a_category(cell, column, row):
    table = ROWS.astype({column: object})
    table.loc[row, column] = cell
    path = written(table, "all.csv")
    text = pd.read_csv(path, keep_default_na=False)
    for route, rows, first in [
        ("pandas", table, 0),
        ("polars", text, 0),
        ("csv", table, 2),
        ("generator", text, 1),
    ]:
        with pytest.raises(ValueError) as caught:
            ROUTES[route](Linear(), rows)
        assert f"row {row + first}, column {column!r}: {cell!r} is not a" in str(caught.value)


def test_durations_are_seconds_and_nat_is_missing():
    waits = pd.DataFrame({"wait": pd.to_timedelta([1, None, 3, 4], unit="s")})
    with pytest.raises(ValueError, match="NaN at row 1"):
        ClippedMean().fit(waits.wait)
    for frame in waits, waits.astype("m8[ms]"), pl.from_pandas(waits), waits.to_numpy():
        model = Linear(missing="skip").fit(frame, [2, 0, 6, 8])
        assert_allclose(model.coef_, [2])
        assert model.n_skipped_ == 1


def test_skipping_holds_for_later_arrays_and_for_labels():
    model = Linear(missing="skip").fit(np.array([[0.0], [1], [2]]), np.array([0.0, 2, 4]))
    model.partial_fit(np.array([[np.nan], [3], [4]]), np.array([1, np.nan, 8]))
    assert (model.n_samples_seen_, model.n_skipped_) == (4, 2)
    frame = pd.DataFrame({"x": [0, 1, 2, 3, np.nan, 5], "y": ["a", "b", None, "a", "b", "b"]})
    model = clipcore.dask.fit(Logistic(missing="skip"), dd.from_pandas(frame, 2), "y")
    assert (model.classes_.tolist(), model.n_skipped_) == (["a", "b"], 2)
    with pytest.raises(ValueError, match="NaN at row 4"):
        model.predict(frame[["x"]])


def test_no_features(capsys):
    y, model = Y[:2999], ClippedQuantileRegression(0.99)
    exact = np.quantile(y, 0.99, method="inverted_cdf")
    for fitted in [
        clone(model).fit(np.empty((2999, 0)), y),
        clone(model).fit(X[:2999][[]], y),
        clone(model).fit_stream(written(y.to_frame(), "y.csv")),
        clone(model).fit_stream(written(ROWS[:2999], "all.parquet"), features=[]),
        clipcore.dask.fit(clone(model), dd.from_pandas(y.to_frame(), 1), "y"),
    ]:
        fitted.save("model")
        assert_allclose(clipcore.load("model").predict(np.empty((2, 0))), [exact] * 2, atol=1e-6)
    assert cli.main(["fit", written(ROWS, "all.csv"), "--features", "", "--save", "model"]) == 0
    for file, n_rows in [("all.csv", 3000), ("all.parquet", 2999)]:
        capsys.readouterr()
        assert cli.main(["predict", "model", file]) == 0
        assert_allclose(np.array(capsys.readouterr().out.split()[1:], float), [Y.mean()] * n_rows)
    with pytest.raises(ValueError, match="nothing to fit"):
        Linear(fit_intercept=False).fit(X[[]], Y)


def test_the_command_line_names_terms_and_predicts_with_the_offset(capsys):
    model = by_command_line(Linear(**OPTIONS), ROWS)
    capsys.readouterr()
    assert cli.main(["fit", "all.csv", "--resume", "model", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["coef"]) == list(model.term_names_)
    new = ROWS[:3].assign(region=[" North ", "West", None])
    for option, offset in [([], new["shift"]), (["--offset", ""], None)]:
        assert cli.main(["predict", "model", written(new, "new.csv"), *option]) == 0
        printed = np.array(capsys.readouterr().out.split()[1:], float)
        assert_allclose(printed, model.predict(new[FEATURES], offset))


def test_a_refused_batch_leaves_no_levels_behind():
    model = ClippedTweedieRegression(1, **OPTIONS).fit(X[:2000], TABLE.claims[:2000])
    before, later, claims = copy.deepcopy(model), X[2000:], TABLE.claims[2000:]
    for bad, complaint in [
        ((later, -claims), "y must be"),
        ((later, claims, -np.ones(1000)), "sample_weight must be finite and not negative"),
        ((later.assign(age=np.nan), claims), "NaN at row 0, column 'age'"),
        ((later.assign(age=1e200, power=1e200), claims), "too large"),
        ((later[FEATURES[::-1]], claims), "the model's features are"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            model.partial_fit(*bad)
        assert_array_equal(model.term_names_, before.term_names_)
        assert_array_equal(model.predict(X), before.predict(X))
    assert_array_equal(
        model.partial_fit(later, claims).coef_, before.partial_fit(later, claims).coef_
    )


def test_the_limit_on_levels(monkeypatch):
    monkeypatch.setattr(levels, "MOST_LEVELS", 3)
    model = Linear().fit(X[:1000], Y[:1000])
    with pytest.raises(ValueError, match="'region' has over 3 levels"):
        model.partial_fit(X[1000:], Y[1000:])
    assert model.n_samples_seen_ == 1000


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"categorical": ["bnad"]}, "'bnad', which is not among the features"),
        ({"categorical": [True]}, "names or positions"),
        ({"interactions": ("age", "band")}, "list of pairs"),
        ({"interactions": [("age", "band"), ("band", "age")]}, "twice"),
        ({"interactions": [("region", "region")]}, "itself"),
        ({"missing": "drop"}, "missing must be one of"),
        (
            {
                "plan": theory.smooth_convex(
                    smoothness=1, trace=1, op_norm=1, distance=1, horizon=9, delta=0.1
                )
            },
            "a plan needs",
        ),
    ],
)
def test_bad_parameters(parameters, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Linear(**parameters).fit(X, Y)


def test_shards_and_streams_must_agree_on_the_columns():
    model = Linear().fit(X, Y)
    with pytest.raises(ValueError, match="categories"):
        clipcore.merge([model, Linear().fit(X.astype({"band": "category"}), Y)])
    with pytest.raises(ValueError, match="categorical changed"):
        model.set_params(categorical=["band"]).partial_fit(X, Y)


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["levels"][0]["labels"].__setitem__(0, saved["levels"][0]["labels"][1]),
        lambda saved: saved["levels"][0]["labels"].reverse(),
        lambda saved: saved["levels"][0]["counts"].pop(),
        lambda saved: saved["pairs"][0][0].__setitem__(-1, 99),
        lambda saved: saved["kinds"].pop("power"),
    ],
)
def test_a_checkpoint_whose_levels_are_inconsistent_is_refused(damage, tmp_path):
    Linear(**OPTIONS).fit(X, Y).save("model")
    header, arrays = archive.read((tmp_path / "model").read_bytes())
    damage(header["schema"]["encoding"])
    archive.write("model", header, arrays)
    with pytest.raises(ValueError, match="cannot load"):
        clipcore.load("model")


def test_many_levels_give_the_groups_means():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"user": rng.integers(0, 50_000, 200_000)})
    y = frame.user % 7 + rng.uniform(-1, 1, len(frame))
    model = Linear(categorical=["user"]).fit(frame, y)
    assert_allclose(model.predict(frame), y.groupby(frame.user).transform("mean"), atol=0.01)


def test_pandas_frames_need_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas, clipcore
frame = pandas.DataFrame({"g": ["a", "b", "a", "b"]})
assert abs(clipcore.ClippedLinearRegression().fit(frame, [1, 3, 1, 3]).coef_[0] - 2) < 1e-6
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


@pytest.mark.parametrize("model", [Linear(), Logistic()])
@pytest.mark.filterwarnings("ignore:skipped")
def test_rows_keep_their_places_past_chunks_with_nothing_to_learn(model):
    table = TABLE[["power", "lapsed"]].assign(w=1.0, power=lambda t: t.power + t.lapsed)
    table.loc[:399, "w"], table.loc[800:1199, "power"] = 0, np.nan
    table.loc[2000, ["power", "lapsed"]] = 1e6, 0
    model.fit_stream(iter(chunks(table)), "lapsed", weight="w")
    assert model.influential_rows()["row"][0] == 2000
