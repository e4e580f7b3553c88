"""Follow each endpoint's mean and p99 latency as requests arrive, and plot them to latency.png.

One login hangs for ten minutes, and later search becomes three times slower for good. The models
follow the slowdown. The hang is clipped, where a plain moving average takes minutes to recover.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import lognorm

from clipcore import ClippedLinearRegression, ClippedQuantileRegression

ENDPOINTS = pd.DataFrame({"endpoint": ["login", "search", "export"]})
SHAPE = lognorm(0.6, scale=np.exp(-(0.6**2) / 2))  # of a latency over its mean
HANG, SLOWDOWN, END, STEP, HALF_LIFE = 150, 300, 600, 10, 30  # seconds
RATE = 200  # requests a second
rng = np.random.default_rng(0)


def true_means(second):
    return np.array([20, 150 if second >= SLOWDOWN else 50, 800])  # milliseconds


def requests(second):
    """The next few seconds' endpoints and latencies."""
    which = rng.integers(len(ENDPOINTS), size=RATE * STEP)
    latencies = true_means(second)[which] * SHAPE.rvs(len(which), random_state=rng)
    if second == HANG:
        which[0], latencies[0] = 0, 600_000
    return which, latencies


models = {
    "mean": ClippedLinearRegression(half_life=HALF_LIFE),
    "p99": ClippedQuantileRegression(quantile=0.99, half_life=HALF_LIFE),
}
seconds = np.arange(0, END, STEP)
history = {"mean": [], "p99": [], "plain moving average": []}
totals = counts = 0
for second in seconds:
    which, latencies = requests(second)
    for name, model in models.items():
        model.partial_fit(ENDPOINTS.iloc[which], latencies, time=np.full(len(which), second))
        history[name].append(model.predict(ENDPOINTS))
    decay = 2 ** (-STEP / HALF_LIFE)
    totals = decay * totals + np.bincount(which, latencies)
    counts = decay * counts + np.bincount(which)
    history["plain moving average"].append(totals / counts)

history = {name: np.array(values) for name, values in history.items()}
means = np.array([true_means(second) for second in seconds])
truth = {"mean": means, "p99": means * SHAPE.ppf(0.99)}
last = {name: history[name][-1] for name in models}
print(ENDPOINTS.assign(**last, true_mean=means[-1], true_p99=truth["p99"][-1]).round(1))

figure, panels = plt.subplots(1, len(ENDPOINTS), figsize=(10, 3.5), layout="constrained")
for k, axes in enumerate(panels):
    for name, values in history.items():
        axes.plot(seconds, values[:, k], "-" if name in models else "--", label=name)
    for name, values in truth.items():
        axes.plot(seconds, values[:, k], "k:", label="truth" if name == "mean" else None)
    axes.set(title=ENDPOINTS.endpoint[k], xlabel="seconds", ylabel="ms", ylim=0)
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.savefig("latency.png")
print("Wrote latency.png")
