"""The mean against its definition: in any order, in any layout, and over any shards."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from clipcore import ClippedMean
from clipcore._core.column_list import ColumnList
from clipcore.methods.mean.method import MeanMethod
from clipcore.methods.settings import Settings
from clipcore.oracles import Mean
from clipcore.reference.mean import clipped_mean

SETTINGS = Settings(Mean(), 0.01, None, None, None)
HELD = 1024  # up to this many narrow rows are all held

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "times": lambda rng, n: 1.7e9 + 100 * rng.normal(size=n),
    "pareto": lambda rng, n: rng.pareto(2.1, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "ties": lambda rng, n: 1.0 * rng.poisson(0.7, n),
    "constant": lambda rng, n: np.full(n, 0.1),
    "rare": lambda rng, n: rng.lognormal(0, 1.5, n) * (rng.random(n) < rng.uniform(1, 30) / n),
    "rare drops": lambda rng, n: 5.0 - (rng.random(n) < 3 / n),
    "large payments": lambda rng, n: rng.exponential(1, n) * np.where(rng.random(n) < 1e-3, 1e5, 1),
    "level shift": lambda rng, n: rng.normal(size=n) + 1e4 * (np.arange(n) > n * rng.random()),
    "constant stretch": lambda rng, n: np.where(np.arange(n) < 0.8 * n, 3, rng.normal(size=n)),
}
WEIGHTS = [
    lambda rng, n: None,
    lambda rng, n: None,
    lambda rng, n: rng.lognormal(size=n),
    lambda rng, n: np.sort(rng.lognormal(0, 2, n)),
    lambda rng, n: np.where(rng.random(n) < 2 / n, 1e6, 1),
]


def problem(rng, n):
    kinds = rng.choice(list(COLUMNS), rng.choice([1, 1, 2, 5, 40]))
    X = np.column_stack([COLUMNS[kind](rng, n) for kind in kinds])
    count, size = [(0, 0), (1, 1e4), (3, 1e5), (5, 1e12), (90, 1e20)][rng.integers(5)]
    wild = rng.permutation(n)[: min(count, n // 5)]
    X[wild, 0] += size
    weights = WEIGHTS[rng.integers(len(WEIGHTS))](rng, n)
    wild_first = np.argsort(~np.isin(np.arange(n), wild), kind="stable")
    order = [np.arange(n), X[:, 0].argsort(), X[:, -1].argsort()[::-1], wild_first][rng.integers(4)]
    return X[order], None if weights is None else weights[order]


def learn(X, weights=None, cuts=(), layout=lambda X: X, settings=SETTINGS):
    X = np.reshape(X, (len(X), -1)) if not sparse.issparse(X) else X
    method = MeanMethod(X.shape[1], settings)
    for start, stop in zip([0, *cuts], [*cuts, X.shape[0]], strict=True):
        method.update(layout(X[start:stop]), None, None if weights is None else weights[start:stop])
    return method


def in_shards(X, weights, cuts):
    parts = np.split(np.arange(len(X)), np.unique(cuts))
    shards = [learn(X[i], None if weights is None else weights[i]) for i in parts if len(i)]
    half = MeanMethod.merged(shards[: len(shards) // 2 + 1], SETTINGS)
    return MeanMethod.merged([half, *shards[len(shards) // 2 + 1 :]], SETTINGS)


def reloaded(method, keep_rows):
    return MeanMethod.from_state(len(mean(method)), SETTINGS, method.state(keep_rows))


def mean(method):
    return method.estimate().coef[0]


def errors(method):
    return method.estimate().errors[0][0]


def assert_near(method, expected, share):
    """Within a share of a standard error, and with errors that are as near."""
    rounding = 1e-14 * np.abs(expected.mean)
    allowed = share * np.nan_to_num(expected.errors) + rounding
    assert np.all(np.abs(mean(method) - expected.mean) <= allowed)
    assert_array_equal(np.isnan(errors(method)), np.isnan(expected.errors))
    assert not np.any(np.abs(errors(method) - expected.errors) > allowed)


@pytest.mark.parametrize("seed", range(150))
def test_held_rows_give_the_reference(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 3, 4, 5, 7, 12, 30, 200, HELD])
    X, weights = problem(rng, n)
    expected = clipped_mean(X, weights)
    for method in (learn(X, weights), in_shards(X, weights, rng.integers(0, n, 3))):
        assert_near(method, expected, 1e-6)
        assert method.estimate().n_clipped == np.sum(expected.factors < 1)


@pytest.mark.parametrize("seed", range(100))
def test_streams_and_shards_in_any_order_are_near_the_reference(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([HELD + 1, 3000, 20_000])
    X, weights = problem(rng, n)
    expected = clipped_mean(X, weights)
    assert_near(learn(X, weights), expected, 0.1)
    assert_near(in_shards(X, weights, rng.integers(0, n, rng.choice([1, 4, 40]))), expected, 0.1)


@pytest.mark.parametrize("seed", range(30))
def test_chunks_and_layouts_change_only_rounding(seed):
    rng = np.random.default_rng(seed)
    X, weights = problem(rng, 6000)
    X = X.astype(np.float32).astype(float)
    whole = learn(X, weights)
    for layout in (np.asfortranarray, sparse.csr_array, np.float32):
        method = learn(X, weights, np.sort(rng.integers(0, 6000, 9)), layout)
        assert_array_equal(method.state(True).held.positions, whole.state(True).held.positions)
        assert_allclose(mean(method), mean(whole), rtol=1e-9, atol=1e-12)
        assert_allclose(errors(method), errors(whole), rtol=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_states_give_the_same_fit_and_go_on_learning(seed):
    rng = np.random.default_rng(seed)
    X, weights = problem(rng, 6000)
    weights = np.ones(6000) if weights is None else weights
    cut = rng.choice([1, 50, HELD, 4000])
    method = learn(X[:cut], weights[:cut])
    summary, exact = reloaded(method, False), reloaded(method, True)
    for other in (summary, exact, reloaded(summary, False)):
        assert_array_equal(mean(other), mean(method))
        assert_array_equal(errors(other), errors(method))
        assert other.estimate().n_clipped == method.estimate().n_clipped
    for each in (method, summary, exact):
        each.update(X[cut:], None, weights[cut:])
    assert_array_equal(mean(exact), mean(method))
    assert np.isfinite(mean(summary)).all()


def test_a_summary_has_no_cell_and_loses_nothing_unless_rows_were_clipped():
    X = np.random.default_rng(0).lognormal(10, 0.5, (5001, 2))
    for cut in (101, 3001):
        state = learn(X[:cut]).state(False)
        assert state.held is None
        assert not any(
            np.isin(value, X).any() for value in vars(state).values() if value is not None
        )
        method = MeanMethod.from_state(2, SETTINGS, state)
        assert_near(MeanMethod.merged([method, learn(X[cut:])], SETTINGS), clipped_mean(X), 1e-6)
        method.update(X[cut:])
        assert_near(method, clipped_mean(X), 1e-6)


@pytest.mark.parametrize("n", [500, 5000])
@pytest.mark.parametrize("unit", [1e-250, 1e-100, 1e100, 1e300])
def test_units_do_not_matter(n, unit):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_cauchy((n, 2)), rng.lognormal(size=n)
    base, method = learn(X, weights), learn(X * [unit, 1], weights * unit)
    assert_allclose(mean(method) / [unit, 1], mean(base), rtol=1e-8)
    assert_allclose(errors(method) / [unit, 1], errors(base), rtol=1e-8)


@pytest.mark.parametrize("n", [500, 20_000])
@pytest.mark.parametrize("count", [1, 5, 90])
@pytest.mark.parametrize("sentinel", [1e9, -1.7e308])
@pytest.mark.parametrize("first", [True, False])
def test_sentinels_count_for_nothing(n, count, sentinel, first):
    real = np.random.default_rng(0).normal(size=(n, 2)) * [1, 1e-100]
    wild = np.full((count, 2), [0, sentinel])
    method = learn(np.vstack([wild, real] if first else [real, wild]))
    assert_near(method, clipped_mean(real), 1e-6)
    assert method.estimate().n_clipped == count


def test_light_sentinels_before_a_constant_stretch():
    X = np.random.default_rng(0).normal(size=(9000, 2))
    X[:3000, 0] = np.where(np.arange(3000) < 90, 1e20, 0)
    weights = np.where(np.arange(9000) < 45, 1e-3, 1)
    assert_near(learn(X, weights), clipped_mean(X[90:]), 1e-6)


def test_if_every_row_has_a_sentinel_the_medians_answer():
    X = np.random.default_rng(0).normal(size=(9, 9)) + 1e20 * np.eye(9)
    for method in (learn(X), reloaded(learn(X), False)):
        assert_near(method, clipped_mean(X), 0)
        assert_array_equal(mean(method), np.median(X, axis=0))


def test_the_largest_numbers_are_data_if_there_are_many():
    x = np.tile([-1.7e308, 1.7e308, 1.7e308], 2000)
    for rows in (x, np.sort(x), x[:30]):
        assert_allclose(mean(learn(rows)), 1.7e308 / 3)


def test_a_stream_that_grows_without_end():
    x = np.exp(np.linspace(-600, 600, 300_000))
    assert_allclose(mean(learn(x)), x.mean(), rtol=1e-9)


def test_weights_that_leap():
    x = np.random.default_rng(0).normal(size=6000)
    x[2000:] = 0
    x[4000:] = np.arange(2000)
    weights = np.repeat([1e-200, 1e200, 1e200], 2000)
    assert_allclose(mean(learn(x, weights)), x[2000:].mean())


def test_the_centre_follows_the_rows():
    x = np.random.default_rng(0).normal(size=50_000) + 1e6 * (np.arange(50_000) > 1100)
    assert abs(learn(x).state(True).centre[0] - x.mean()) < x.std()


def test_varied_cells_are_counted_in_blocks_too():
    x = np.where(np.arange(60_000) % 200 == 0, 1.0, 0.0)
    method = reloaded(learn(x[:20_000]), False)
    method.update(x[20_000:, None])
    assert method.state(False).n_varied == 300


def test_a_column_that_turns_sparse_is_centred_on_zero():
    X = np.zeros((9000, 40))
    X[:1000, 0] = 1
    assert not learn(X).state(True).centre.any()


def test_thirty_large_payments_are_data():
    rng = np.random.default_rng(0)
    x = rng.exponential(1, 100_000) * np.where(rng.random(100_000) < 3e-4, 1e5, 1)
    assert_allclose(mean(learn(x)), x.mean(), rtol=1e-9)


@pytest.mark.parametrize("n", [50, 100_000])
def test_a_rare_event_in_several_columns_is_data(n):
    X = np.zeros((n, 6))
    X[:, 0], X[7, 1:] = np.arange(n), [1, 20, 300, 4, 5]
    assert_allclose(mean(learn(X)), X.mean(axis=0))


def test_a_wild_row_moves_the_mean_by_one_standard_error():
    x = np.random.default_rng(0).normal(size=20_000)
    shift = (mean(learn(np.append(x, 1e5))) - x.mean()) * np.sqrt(len(x))
    assert shift == pytest.approx(1.15, abs=0.05)


def test_a_heavy_weight_is_not_clipped():
    x, weights = np.random.default_rng(0).normal(size=5000), np.ones(5000)
    weights[[3, 4000]] = [1e9, 1e3]
    assert_allclose(mean(learn(x, weights)), np.average(x, weights=weights))


@pytest.mark.parametrize("row", [0, 2500])
def test_a_heavy_row_at_the_most_common_value_does_not_raise_the_level(row):
    X, weights = 1.0 * np.random.default_rng(0).poisson(0.4, (3000, 1)), np.ones(3000)
    X[row], weights[row], X[2900] = 0, 1e6, 1e4
    assert_near(learn(X, weights), clipped_mean(X, weights), 1e-6)


def test_light_rows_count_in_the_errors_beside_a_very_heavy_one():
    X, weights = np.eye(50, 1), np.append(1e9, np.ones(49))
    assert_near(learn(X, weights), clipped_mean(X, weights), 1e-4)


def test_a_row_that_is_long_only_in_sum_is_clipped():
    X = np.random.default_rng(0).normal(size=(3000, 400))
    X[-1] = 35
    assert learn(X).estimate().n_clipped == 1
    assert_near(learn(X), clipped_mean(X), 1e-6)


def test_one_wild_cell_among_many_columns():
    X = np.random.default_rng(0).normal(size=(1500, 4000))
    X[1400, 0] = 1e5
    method = learn(X)
    assert_near(method, clipped_mean(X), 1e-3)
    assert mean(method)[0] * np.sqrt(1500) < 22  # the rows' level alone would allow over 30


@pytest.mark.parametrize(("delta", "total_rows"), [(1e-9, None), (0.4, None), (0.01, 1e6)])
def test_delta_and_total_rows_set_the_level(delta, total_rows):
    X = np.random.default_rng(0).normal(size=(5000, 2))
    X[9] = 3000
    method = learn(X, settings=replace(SETTINGS, delta=delta, total_rows=total_rows))
    assert_near(method, clipped_mean(X, None, delta, total_rows), 1e-6)
    assert abs(mean(method) - mean(learn(X)))[0] > 0.1 * errors(learn(X))[0]


@pytest.mark.parametrize("density", [0.002, 1])
def test_wide_rows_are_near_the_reference(density):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2500, 1000)) * (rng.random((2500, 1000)) < density)
    X[[0, 2000], 5], X[1500] = 1e20, 1e3
    assert_near(learn(X, layout=sparse.csr_array), clipped_mean(X), 0.25)


@pytest.mark.parametrize("seed", range(6))
def test_blocks_of_sparse_rows_give_what_dense_rows_do(seed):
    rng, n = np.random.default_rng(seed), 20_000
    X = np.column_stack([COLUMNS[kind](rng, n) for kind in rng.choice(list(COLUMNS), 40)])
    X[:, ::2] *= rng.random((n, 20)) < rng.random(20)
    rows = sparse.csr_array(X)
    rows.data[::97] = 0  # stored zeros
    dense, blocks = learn(rows.toarray()), learn(rows, cuts=[7000])
    assert_array_equal(blocks.state(True).held.positions, dense.state(True).held.positions)
    assert_allclose(errors(blocks), errors(dense), rtol=1e-6)
    assert_allclose(mean(blocks), mean(dense), rtol=1e-9)
    counts = [np.minimum(method.state(True).n_varied, 400) for method in (blocks, dense)]
    assert_array_equal(*counts)


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda X: ColumnList(X.T)])
@pytest.mark.parametrize("seed", range(8))
def test_blocks_of_columns_give_what_rows_do(seed, layout):
    X, _ = problem(np.random.default_rng(seed), 20_000)
    rows, columns = learn(X), learn(X, cuts=[7001], layout=layout)
    assert_array_equal(columns.state(True).held.positions, rows.state(True).held.positions)
    assert_allclose(mean(columns), mean(rows), rtol=1e-9)
    assert_allclose(columns.estimate().covariance(), rows.estimate().covariance(), rtol=1e-6)


@pytest.mark.parametrize("n", [10, 50_000])
def test_a_polars_frame_is_read_by_columns(n):
    pl = pytest.importorskip("polars")
    X = np.random.default_rng(0).uniform(size=(n, 12))
    frame = pl.DataFrame(X)
    model = ClippedMean().fit(frame)
    with pytest.raises(ValueError, match=f"NaN at row {n - 2}, column 3"):
        model.partial_fit(frame.with_columns(frame["column_3"].clone().scatter(n - 2, None)))
    model.partial_fit(pl.concat([frame, frame], rechunk=False))
    assert_allclose(model.mean_, X.mean(axis=0))
    assert model.n_samples_seen_ == 3 * n


def test_ordinary_rows_are_let_go_and_long_ones_keep_their_places():
    X, weights = np.random.default_rng(0).normal(size=(9000, 2)), np.ones(9000)
    X[[5, 4000, 8999]], weights[:3] = 1e4, 0
    halves = [MeanMethod(2, SETTINGS) for _ in range(2)]
    for k, half in enumerate(halves):
        half.update(X, None, weights, True, (k, 2))
    for method in [learn(X), learn(X, weights, [700]), MeanMethod.merged(halves, SETTINGS)]:
        assert sorted(method.state(True).held.positions) == [5, 4000, 8999]
    in_own_shards = in_shards(X, weights, [2000, 5000]).state(True).held.positions
    assert sorted(in_own_shards) == [5, 4000 - 2000, 8999 - 5000]


@pytest.mark.parametrize("seen", [10, 3000])
def test_bad_input_changes_nothing(seen):
    X = np.random.default_rng(0).normal(size=(9000, 2))
    method, other = learn(X[:seen]), learn(X[:seen])
    with pytest.raises(ValueError, match="NaN at row 9000, column 1"):
        method.update(np.vstack([X, [0, np.nan]]))
    np.testing.assert_equal(asdict(method.state(True)), asdict(other.state(True)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("columns", np.array([0, 2, 0, 1], np.int32)),
        ("columns", np.array([1, 1, 0, 1], np.int32)),
        ("starts", np.array([0, 5, 4])),
        ("weights", np.array([1.0, 0])),
        ("values", np.full(4, np.nan)),
        ("positions", np.zeros(1, np.int64)),
    ],
)
def test_impossible_held_rows_are_refused(name, value):
    state = learn(np.ones((2, 2))).state(True)
    with pytest.raises(ValueError, match="held"):
        MeanMethod.from_state(
            2, SETTINGS, replace(state, held=replace(state.held, **{name: value}))
        )
