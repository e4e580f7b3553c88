"""River's conventions, and the right answers for events whose keys come and go."""

import copy
import pickle

import numpy as np
import pytest
from river import checks, datasets, evaluate, linear_model, metrics, preprocessing
from scipy.special import softmax

from clipcore import (
    ClippedLinearRegression,
    ClippedLogisticRegression,
    ClippedMean,
    ClippedQuantileRegression,
    ClippedTweedieRegression,
)
from clipcore.river import Classifier, Regressor

MODELS = [Regressor(ClippedLinearRegression()), Classifier(ClippedLogisticRegression())]
CITIES = {"Oslo": 0, "Lima": 4, "Pune": -3}


def events(n):
    """One key leaves halfway, and another key and a level arrive."""
    rng = np.random.default_rng(0)
    for i in range(n):
        is_late = i >= n // 2
        size, other = rng.normal(size=2).tolist()
        city = list(CITIES)[rng.integers(2 + is_late)]
        y = 1 + 2 * size + (5 if is_late else -1) * other + CITIES[city] + rng.normal(0, 0.1)
        yield {"size": size, "late" if is_late else "early": other, "city": city}, y


def learnt(model, stream):
    for x, y in stream:
        model.predict_one(x)
        model.learn_one(x, y)
    return model


@pytest.mark.parametrize(
    ("model", "check"),
    [
        pytest.param(model, check, id=f"{model}-{check.__name__}")
        for model in MODELS
        for check in checks.yield_checks(model)
    ],
)
def test_rivers_checks(model, check):
    check(model.clone())


def test_keys_and_levels_come_and_go():
    model = learnt(Regressor(ClippedLinearRegression()), events(2000))
    weights = model.weights
    assert [weights[k] for k in ("size", "early", "late")] == pytest.approx([2, -1, 5], abs=0.02)
    for city, effect in CITIES.items():
        assert model.intercept + weights["city", city] == pytest.approx(1 + effect, abs=0.03)
        event = {"city": city, "late": 1, "size": None, "never seen": 9}
        assert model.predict_one(event) == pytest.approx(6 + effect, abs=0.03)


def test_weights_and_a_number_as_a_category():
    model = Regressor(ClippedTweedieRegression(power=1, categorical=["shop"]))
    for _ in range(200):
        for shop, y, w in [(1, 2, 3), (1, 6, 1), (2, 10, 1), (3, 1, 1), (3, 50, 0)]:
            model.learn_one({"shop": shop}, y, w)
    assert [model.predict_one({"shop": s}) for s in (1, 2, 3)] == pytest.approx([3, 10, 1], 0.02)


def test_a_quantile_for_each_of_many_keys():
    rng = np.random.default_rng(0)
    stream = (({"key": str(k)}, k + rng.random()) for k in rng.integers(40, size=8000))
    model = learnt(Regressor(ClippedQuantileRegression(0.9)), stream)
    found = [model.predict_one({"key": str(k)}) for k in range(40)]
    assert found == pytest.approx(np.arange(40) + 0.9, abs=0.15)


def test_it_forgets_a_regime_and_ignores_a_tick():
    rng, model = np.random.default_rng(0), Regressor(ClippedLinearRegression(half_life=100))
    for i, x in enumerate(rng.normal(size=3000)):
        y = 1e9 if i == 2990 else (1 if i < 1000 else 3) * x + rng.normal(0, 0.1)
        learnt(model, [({"x": x}, y)])
    assert model.predict_one({"x": 1}) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("half_life", [None, 2000])
def test_a_class_appears_late(half_life):
    rng, slopes = np.random.default_rng(0), np.array([-2, 2, 0])
    model = Classifier(ClippedLogisticRegression(half_life=half_life))
    assert model.predict_one({"x": 0}) is None
    for i, x in enumerate(rng.choice([-1, 1], 8000)):
        chances = softmax(slopes[: 2 if i < 2000 else 3] * x)
        learnt(model, [({"x": x}, "abc"[rng.choice(len(chances), p=chances)])])
    for x in (-1, 1):
        truth = dict(zip("abc", softmax(slopes * x), strict=True))
        assert model.predict_proba_one({"x": x}) == pytest.approx(truth, abs=0.03)


def test_copies_go_on_alike():
    stream = list(events(600))
    model = learnt(Regressor(ClippedLinearRegression(keep_rows=True)), stream[:200])
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    assert model.clone().weights == {}
    learnt(model, stream[200:])
    for other in copies:
        assert learnt(other, stream[200:]).weights == pytest.approx(model.weights)


@pytest.mark.parametrize(
    ("ours", "theirs", "data", "metric"),
    [
        (MODELS[0], linear_model.LinearRegression(), datasets.TrumpApproval, metrics.MAE),
        (MODELS[1], linear_model.LogisticRegression(), datasets.Phishing, metrics.LogLoss),
    ],
    ids=["regressor", "classifier"],
)
def test_progressive_validation_of_a_pipeline(ours, theirs, data, metric):
    own, rival = (
        evaluate.progressive_val_score(data(), preprocessing.StandardScaler() | m.clone(), metric())
        for m in (ours, theirs)
    )
    assert own.get() < rival.get()


@pytest.mark.parametrize("n_before", [0, 50])
@pytest.mark.parametrize(
    ("x", "y", "w", "complaint"),
    [
        ({"new": 1, "size": np.nan}, 1, 1, "'size' is nan"),
        ({"new": [1]}, 1, 1, "'new' must be a number or text"),
        ([1, 2], 1, 1, "must be a dict"),
        ({"new": 1}, np.inf, 1, "y must be"),
        ({"new": 1}, "one", 1, "y must be"),
        ({"new": 1}, 1, -1, "w must be"),
    ],
)
def test_bad_input_changes_nothing(n_before, x, y, w, complaint):
    model = learnt(Regressor(ClippedLinearRegression()), events(n_before))
    before = model.weights
    with pytest.raises((TypeError, ValueError), match=complaint):
        model.learn_one(x, y, w)
    assert model.weights == before


def test_unsuitable_estimators_are_refused():
    for wrapper, estimator in [
        (Regressor, ClippedMean()),
        (Regressor, ClippedLogisticRegression()),
        (Classifier, ClippedLinearRegression()),
    ]:
        with pytest.raises(TypeError, match="takes"):
            wrapper(estimator)
    with pytest.raises(ValueError, match="interactions needs fixed columns"):
        Regressor(ClippedLinearRegression(interactions=[("a", "b")]))


def test_one_dict_may_be_changed_and_given_again():
    rng, model, x = np.random.default_rng(0), Regressor(ClippedLinearRegression()), {}
    for a, b in rng.normal(size=(300, 2)).tolist():
        x.pop("a" if a > 1 else "none", None)  # which changes the keys' order
        x.update(a=a, b=b if b > -1 else None)
        learnt(model, [(x, a + 2 * (x["b"] or 0))])
    assert model.weights == pytest.approx({"a": 1, "b": 2})
    assert model.predict_one({"a": 1.0, "b": 1.0}) == pytest.approx(3, abs=0.01)
    with pytest.raises(ValueError, match="'b' is inf"):
        model.predict_one({"a": 1.0, "b": np.inf})
