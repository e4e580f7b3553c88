"""False alarms when a mean of 0 is read daily for two weeks: the figures of docs/results.md."""

import numpy as np

from clipcore import ClippedMean

DAYS, RUNS, USERS, BUYERS = 14, 2000, 2000, 0.02
LOGNORMAL_MEAN = np.exp(0.5)
rng = np.random.default_rng(0)


def normal(n):
    return rng.normal(size=n)


def lognormal(n):
    return rng.lognormal(size=n) - LOGNORMAL_MEAN


def rare(n):
    return (rng.random(n) < BUYERS) * rng.lognormal(size=n) - BUYERS * LOGNORMAL_MEAN


def readings(draw, n, has_users):
    """Each day's fixed and sequential interval."""
    model, habits = ClippedMean(), normal(USERS)
    for _ in range(DAYS):
        users = rng.integers(USERS, size=n) if has_users else None
        model.partial_fit(draw(n) + (habits[users] if has_users else 0), cluster=users)
        yield model.conf_int()[0], model.conf_int(sequential=True)[0]


CASES = [
    (normal, 100, False),
    (normal, 10_000, False),
    (lognormal, 100, False),
    (lognormal, 10_000, False),
    (normal, 1000, True),
    (rare, 1000, False),
]

if __name__ == "__main__":
    print("rows, a day, users: fixed, sequential, greatest ratio of widths")
    for draw, n, has_users in CASES:
        low, high = np.array([list(readings(draw, n, has_users)) for _ in range(RUNS)]).T
        fixed, sequential = ((low > 0) | (high < 0)).any(axis=1).mean(axis=1)
        ratio = ((high - low)[1] / (high - low)[0]).max()
        print(f"{draw.__name__}, {n}, {has_users}: {fixed:.1%}, {sequential:.1%}, {ratio:.3f}")
