"""Batch fits and test losses: the truth that the one-pass fits are scored against."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn import linear_model, metrics
from sklearn.preprocessing import StandardScaler


class ExactQuantile:
    """Quantile regression by a primal-dual interior-point method, run to a certified gap."""

    def __init__(self, quantile):
        self.quantile = quantile

    def fit(self, X, y):
        A, unit = np.column_stack([X, np.ones(len(X))]), np.abs(y).mean()
        y, n = y / unit, len(y)
        # The dual: maximise y @ a, with 0 <= a <= 1 and A.T @ a fixed.
        a, beta = np.full(n, 1 - self.quantile), np.linalg.lstsq(A, y, rcond=None)[0]
        residual = y - A @ beta
        up, down = np.maximum(residual, 0) + 0.1, np.maximum(-residual, 0) + 0.1
        for _ in range(500):
            gap = a @ down + (1 - a) @ up
            if gap < 1e-7 * n * min(self.quantile, 1 - self.quantile):
                self.beta = beta * unit
                return self
            aim = 0.2 * gap / (2 * n)
            weight = 1 / (down / a + up / (1 - a))
            pull = y - A @ beta + aim / a - aim / (1 - a)
            normal = (A.T * weight) @ A
            normal += 1e-13 * np.trace(normal) * np.eye(len(beta))
            d_beta = cho_solve(cho_factor(normal), A.T @ (weight * pull))
            d_a = weight * (pull - A @ d_beta)
            d_down, d_up = (aim - down * d_a) / a - down, (aim + up * d_a) / (1 - a) - up
            primal = 0.95 / max(0.95, np.max(-d_a / a), np.max(d_a / (1 - a)))
            dual = 0.95 / max(0.95, np.max(-d_down / down), np.max(-d_up / up))
            a, beta = a + primal * d_a, beta + dual * d_beta
            up, down = up + dual * d_up, down + dual * d_down
        raise RuntimeError("the exact quantile fit did not converge")

    def predict(self, X):
        return X @ self.beta[:-1] + self.beta[-1]


def reference(job, X, y):
    """Fit the batch model for a job such as "linear" or "quantile 0.9"; return its test loss."""
    kind, value = parse(job)
    scaler = StandardScaler().fit(X)
    model = {
        "linear": lambda: linear_model.LinearRegression(),
        "lad": lambda: ExactQuantile(0.5),
        "quantile": lambda: ExactQuantile(value),
        "huber": lambda: linear_model.HuberRegressor(alpha=0, max_iter=2000),
        "tweedie": lambda: linear_model.TweedieRegressor(
            power=value, link="log", alpha=1e-6, solver="newton-cholesky"
        ),
        "logistic": lambda: linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-7),
    }[kind]().fit(scaler.transform(X), y)
    predict = model.predict_proba if kind == "logistic" else model.predict
    threshold = 1.35 * getattr(model, "scale_", 0)
    return (lambda X: predict(scaler.transform(X))), threshold


def loss(job, y, predicted, threshold):
    kind, value = parse(job)
    if kind == "logistic":
        return metrics.log_loss(y, predicted, labels=np.arange(predicted.shape[1]))
    if kind == "tweedie":
        return metrics.mean_tweedie_deviance(y, predicted, power=value)
    if kind in ("lad", "quantile"):
        return metrics.mean_pinball_loss(y, predicted, alpha=value or 0.5)
    size = np.abs(y - predicted)
    inner = np.minimum(size, threshold) if kind == "huber" else size
    return np.mean(inner * (size - inner / 2))


def parse(job):
    kind, *value = job.split()
    return kind, float(value[0]) if value else None
