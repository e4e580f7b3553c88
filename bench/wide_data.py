"""Wide synthetic problems, and the best test loss over a grid of scikit-learn SGD settings."""

import itertools

import numpy as np
from scipy import sparse, special
from sklearn import linear_model, metrics, preprocessing


def dense(rng, rows, correlation, d=2000):
    X = rng.normal(size=(rows, d))
    for j in range(1, d if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X * rng.lognormal(size=d) + rng.normal(size=d), X @ rng.normal(size=d)


def text(rng, rows, unit_rows, d=100_000, words=50):
    """Word counts by Zipf's law; with `unit_rows`, TF-IDF."""
    frequency = 1 / (np.arange(d) + 10)
    columns = rng.choice(d, rows * words, p=frequency / frequency.sum()).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * words
    X = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(rows, d))
    X.sum_duplicates()
    if unit_rows:
        X.data *= np.log(1 / frequency)[X.indices]
        X = preprocessing.normalize(X)
    return X, X @ (rng.normal(size=d) * (rng.random(d) < 0.3))


# name: generator, training rows, its option, the noise's size (None for a classification)
PROBLEMS = {
    "dense, little noise": (dense, 20_000, 0, 0.1),
    "dense, half noise": (dense, 20_000, 0, 1),
    "dense, mostly noise": (dense, 20_000, 0, 3),
    "dense, long": (dense, 60_000, 0, 0.3),
    "dense, correlated": (dense, 20_000, 0.9, 0.3),
    "dense, logistic": (dense, 20_000, 0.5, None),
    "counts, linear": (text, 100_000, False, 0.5),
    "counts, logistic": (text, 100_000, False, None),
    "tf-idf, linear": (text, 100_000, True, 1),
    "tf-idf, logistic": (text, 100_000, True, None),
}


def problem(name, seed=0):
    """Return X, y, and the same for testing."""
    generate, rows, option, noise = PROBLEMS[name]
    rng = np.random.default_rng(seed)
    X, signal = generate(rng, rows * 5 // 4, option)
    signal = (signal - signal.mean()) / signal.std()
    if noise is None:
        y = rng.random(len(signal)) < special.expit(3 * signal)
    else:
        y = signal + noise * rng.standard_t(5, len(signal))
    return X[:rows], y[:rows], X[rows:], y[rows:]


def test_loss(model, X, y):
    if y.dtype == bool:
        return metrics.log_loss(y, model.predict_proba(X)[:, 1])
    return metrics.mean_squared_error(y, model.predict(X))


def best_of_grid(X, y, X_test, y_test):
    """One pass each, behind a scaler for dense rows; the winner is picked on the test rows."""
    if not sparse.issparse(X):
        scaler = preprocessing.StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    norm = (X[:1000] ** 2 if isinstance(X, np.ndarray) else X[:1000].power(2)).sum() / 1000
    losses = []
    gains = (0.03, 0.1, 0.3, 1, 3, 10)
    for gain, rate, average in itertools.product(gains, ("constant", "invscaling"), (False, True)):
        settings = dict(learning_rate=rate, average=average, power_t=0.25, penalty=None)
        settings["eta0"] = gain / norm * (5 if rate == "invscaling" else 1)
        if y.dtype == bool:
            model = linear_model.SGDClassifier("log_loss", shuffle=False, **settings)
            model.partial_fit(X, y, classes=[False, True])
        else:
            model = linear_model.SGDRegressor(shuffle=False, **settings).partial_fit(X, y)
        losses.append(test_loss(model, X_test, y_test))
    return min(losses)
