"""The engine against its rivals, on 200 MB of rows: pytest bench/test_engine.py"""

from time import process_time

import numba
import numpy as np
import pytest
from river import linear_model
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

import clipcore
from clipcore import ClippedSGD, oracles, schedules, sets

pytestmark = pytest.mark.benchmark(timer=process_time)

WIDTHS = [2, 3, 8, 13, 33, 64, 101, 256, 1024, 16_384, 100_000]
ORACLES = {
    "squared": oracles.Squared(),
    "logistic": oracles.Logistic(),
    "absolute": oracles.Absolute(),
    "mean": oracles.Mean(),
}


@pytest.fixture(scope="module")
def numbers():
    return np.random.default_rng(0).standard_t(5, 25_000_000)


def table(numbers, d):
    X = numbers[: len(numbers) // d * d].reshape(-1, d)
    return X, X @ np.full(d, d**-0.5) + numbers[::-1][: len(X)]


def settings(d):
    """A stable step, and a level that clips a few rows in a hundred."""
    return 0.01 / d, 4 * d**0.5


def engine(X, y, loss="squared", step=None, **options):
    d = X.shape[1]
    constant, level = settings(d)
    sgd = ClippedSGD(ORACLES[loss], np.zeros(d), step or constant, level, **options)
    return lambda: sgd.update(X, None if loss == "mean" else y), X.shape[0]


def scikit_learn(X, y, loss="squared"):
    options = {"penalty": None, "fit_intercept": False, "average": True, "shuffle": False}
    options |= {"learning_rate": "constant", "eta0": settings(X.shape[1])[0]}
    if loss == "logistic":
        classifier = SGDClassifier("log_loss", **options)
        return lambda: classifier.partial_fit(X, y, classes=[0, 1]), len(y)
    name = "squared_error" if loss == "squared" else "epsilon_insensitive"
    model = SGDRegressor(name, epsilon=0, **options)
    return lambda: model.partial_fit(X, y), len(y)


@numba.njit(fastmath=True)
def numba_loop(X, y, x, total, step, level, loss):
    for i in range(len(X)):
        score = square = 0.0
        for j in range(len(x)):
            score += X[i, j] * x[j]
            square += X[i, j] * X[i, j]
        slope = (1 / (1 + np.exp(-score)) if loss == 1 else score) - y[i]
        if loss == 2:
            slope = np.sign(slope)
        if slope * slope * square > level * level:
            slope *= level / np.sqrt(slope * slope * square)
        for j in range(len(x)):
            total[j] += x[j]
            x[j] -= step * slope * X[i, j]


@numba.njit(fastmath=True)
def numba_mean(X, x, total, step, level):
    for i in range(len(X)):
        square = 0.0
        for j in range(len(x)):
            square += (x[j] - X[i, j]) ** 2
        amount = step * level / np.sqrt(square) if square > level * level else step
        for j in range(len(x)):
            total[j] += x[j]
            x[j] -= amount * (x[j] - X[i, j])


def by_hand(X, y, loss):
    d = X.shape[1]
    state = np.zeros(d), np.zeros(d), *settings(d)
    if loss == "mean":
        return lambda: numba_mean(X, *state), len(X)
    return lambda: numba_loop(X, y, *state, list(ORACLES).index(loss)), len(X)


def dense_rivals(X, y, loss):
    d, w = X.shape[1], np.ones(X.shape[1])
    rivals = {
        "X @ w": ((lambda: X @ w, len(X)), 1 / 1.5 if d >= 64 else None),
        "Numba": (by_hand(X, y, loss), 1),
        "NumPy path": (engine(X[:200], y[:200], loss, backend="numpy"), 200 if d < 64 else None),
    }
    if loss != "mean":
        rivals["scikit-learn"] = scikit_learn(X, y, loss), 5 if d >= 64 else 3
    return rivals


@pytest.mark.parametrize("d", WIDTHS)
def test_least_squares(race, numbers, d):
    X, y = table(numbers, d)
    rivals = dense_rivals(X, y, "squared") | {"blas": (engine(X, y, backend="blas"), None)}
    race("Engine, least squares", f"d = {d}", engine(X, y, backend="fused"), rivals)


@pytest.mark.parametrize("d", [3, 13, 64, 1024, 100_000])
@pytest.mark.parametrize("loss", ["logistic", "absolute", "mean"])
def test_other_oracles(race, numbers, loss, d):
    X, y = table(numbers, d)
    y = 1.0 * (y > 0) if loss == "logistic" else y
    race(
        "Engine, other oracles", f"{loss}, d = {d}", engine(X, y, loss), dense_rivals(X, y, loss), 3
    )


@pytest.mark.parametrize("d", [3, 13, 64, 1024, 100_000])
@pytest.mark.parametrize("variant", ["InverseTime", "float32", "Fortran"])
def test_steps_and_layouts(race, numbers, variant, d):
    X, y = table(numbers, d)
    ours = {
        "InverseTime": lambda: engine(X, y, step=schedules.InverseTime(1, 100 * d)),
        "float32": lambda: engine(X.astype(np.float32), y),
        "Fortran": lambda: engine(np.asfortranarray(X), y),
    }[variant]()
    rivals = {"constant step, C order, float64": (engine(X, y), 0.5)}
    race("Engine, steps and layouts", f"{variant}, d = {d}", ours, rivals)


@pytest.mark.parametrize("d", [13, 256, 1024, 100_000])
@pytest.mark.parametrize("name", clipcore.instruction_sets()[1:])
def test_narrower_instruction_sets(race, numbers, name, d):
    X, y = table(numbers, d)
    before = clipcore.instruction_set()
    clipcore.use_instruction_set(name)
    fused, chosen = engine(X, y, backend="fused"), engine(X, y)
    clipcore.use_instruction_set(before)
    rivals = {"blas": (engine(X, y, backend="blas"), None), "auto": (chosen, None)}
    race("Engine, instruction sets", f"{name}, d = {d}", fused, rivals)


@pytest.mark.parametrize("d", [8, 32, 100, 1000, 10_000, 100_000])
@pytest.mark.parametrize(
    ("shape", "most"),
    [
        (sets.Ball(0.1), 1.5),
        (sets.Box(-1e-3, 1e-3), 1.5),
        (sets.L1Ball(0.1), 4),
        (sets.Simplex(), 4),
    ],
    ids=repr,
)
def test_projections_cost_the_same_for_each_coordinate(race, numbers, shape, most, d):
    X, y = table(numbers[:8_000_000], d)
    case, rivals = f"{type(shape).__name__}, d = {d}", {"no set": (engine(X, y), 1 / most)}
    race("Engine with a set", case, engine(X, y, constraint=shape), rivals)


@pytest.mark.parametrize(("d", "filled"), [(1000, 10), (100_000, 50), (1_000_000, 30)])
def test_sparse(race, numbers, d, filled):
    rng = np.random.default_rng(0)
    starts = np.r_[0, rng.poisson(filled, 16_000_000 // filled).cumsum()].astype(np.int32)
    columns = rng.integers(d, size=starts[-1], dtype=np.int32)
    X = sparse.csr_array((numbers[: starts[-1]].copy(), columns, starts), (len(starts) - 1, d))
    X.sum_duplicates()
    y = numbers[: X.shape[0]]
    rivals = {"scikit-learn": (scikit_learn(X, y), 2)}
    race("Engine on CSR", f"d = {d}, {filled} per row", engine(X, y), rivals)


@pytest.mark.parametrize("d", [2, 8, 64])
def test_one_sample(race, numbers, d):
    X, y = table(numbers[: 10_000 * d], d)
    arrays = list(zip(X, y.tolist(), strict=True))
    dicts = [(dict(enumerate(row.tolist())), target) for row, target in arrays]
    sgd = ClippedSGD(oracles.Squared(), np.zeros(d), *settings(d))

    def feed(update, samples):
        def run():
            for row, target in samples:
                update(row, target)

        return run, len(samples)

    rivals = {"River": (feed(linear_model.LinearRegression().learn_one, dicts), 2)}
    race("Engine, one sample", f"d = {d}", feed(sgd.update, arrays), rivals)
