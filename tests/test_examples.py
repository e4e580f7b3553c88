"""Run each example, and check what it computes and prints."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.colors import to_rgba
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(name):
        names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return SimpleNamespace(**names, printed=capsys.readouterr().out)

    return run


def assert_drawn(axes, values, path):
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), values)
    assert (np.abs(imread(path) - to_rgba(axes.lines[0].get_color())).max(axis=2) < 0.01).any()


def test_quickstart(run):
    example = run("quickstart.py")
    for table, limit in [(example.defaults, 1.005), (example.theorems, 1.1)]:
        ratios = table.loc["loss / batch"].dropna()
        assert len(ratios) == 4
        assert ratios.between(0.9999, limit).all()
        assert f"{table.loc['disea', ('linear', '1 pass')]:.3f}" in example.printed
    assert example.printed.count("rows/s") == 2


def test_ab_test(run):
    example = run("ab_test.py")
    low, high = example.adjusted.conf_int()[0]
    assert 0 < low < example.TRUE_LIFT < high
    assert high - low < np.ptp(example.unadjusted.conf_int()[0]) / 2
    assert f"{low:.3f} to {high:.3f}" in example.printed
    assert example.winsorised.conf_int()[0, 1] < example.TRUE_LIFT
    on_mobile = example.by_device.contrast({"arm[C]": 1, "arm[C]:device[mobile]": 1})
    assert on_mobile.low < example.TRUE_LIFT < on_mobile.high
    low, high = example.per_page.conf_int()[0]
    assert low < example.TRUE_LIFT / 4 < high  # a visit has 4 pages


def test_latency_monitor(run):
    example = run("latency_monitor.py")
    for name, truth in example.truth.items():
        np.testing.assert_allclose(
            example.history[name][-1], truth[-1], rtol=0.1
        )  # 3 errors of a p99
    login = {name: values[:, 0].max() for name, values in example.history.items()}
    assert login["mean"] < 30 < 100 < login["plain moving average"]
    assert_drawn(example.panels[0], example.history["mean"][:, 0], "latency.png")


def test_rolling_beta(run):
    example = run("rolling_beta.py")
    np.testing.assert_allclose(example.on_real["clipped"], example.on_real["classical"], atol=0.025)
    assert example.shifts["clipped"] < 0.2 < 10 < example.shifts["classical"]
    assert_drawn(example.panels[1], example.on_misprinted["clipped"], "beta.png")


def test_insurance_pricing(run):
    example = run("insurance_pricing.py")
    formula, poisson = "Claims ~ C(District) + Group + Age", sm.families.Poisson()
    truth = smf.glm(formula, example.cells, family=poisson, offset=example.log_exposure).fit()
    np.testing.assert_allclose(example.factors["relativity"], np.exp(truth.params[1:]), rtol=0.005)
    assert example.balance == pytest.approx(1, abs=0.005)
    assert f"{example.balance:.1%}" in example.printed
