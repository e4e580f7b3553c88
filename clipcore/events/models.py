"""A regression and a classifier for dicts."""

import math
from typing import Any

import numpy as np

from clipcore._checks import Array, number
from clipcore._core.domain import target_domain
from clipcore.data.schema import Schema
from clipcore.events.keys import Event, Keys
from clipcore.inference.prediction import LARGEST_EXPONENT
from clipcore.methods.columns import Extras
from clipcore.methods.full.method import FullMethod
from clipcore.model import Model
from clipcore.parameters import Parameters, as_list

NEED_FIXED_COLUMNS = ("plan", "constraint", "interactions", "missing")


class EventModel:
    """Models that share their keys. There is one for a regression, and none before any event."""

    def __init__(self, kind: str, parameters: Parameters) -> None:
        self._kind, self._parameters = kind, parameters
        for name in NEED_FIXED_COLUMNS:
            if parameters[name] is not None:
                raise ValueError(f"{name} needs fixed columns, which events do not have")
        if parameters["preconditioner"] not in ("auto", "full"):
            raise ValueError('events need preconditioner="auto" or "full"')
        blank = Model(kind, **parameters)
        if blank.options.half_life_is_duration:
            raise ValueError("events have no times, so half_life must be a count of them")
        self._settings = blank.settings
        self._models: list[Any] = []

    def _read_to_learn(self, event: Event) -> Any:
        """The reader, with the event in it. A bad event changes nothing."""
        if not self._models:
            self._keys = Keys(event, as_list("categorical", self._parameters["categorical"]))
            self._add_model()
        reader = self._keys.reader
        reader.read(event)
        if reader.unknown:
            if self._keys.admit(reader.unknown):
                for model in self._models:
                    self._widen(model)
            reader.read(event)
        return reader

    def _add_model(self) -> None:
        model = Model(self._kind, **self._parameters)
        model.method = FullMethod(self._keys.reader.X.size, model.settings)
        self._widen(model)
        self._models.append(model)

    def _widen(self, model: Any) -> None:
        columns = self._keys.columns()
        model.method.widen(columns)
        model.schema = Schema(len(columns.terms))


class EventRegression(EventModel):
    def __init__(self, kind: str, parameters: Parameters) -> None:
        super().__init__(kind, parameters)
        self._lowest, self._highest, self._domain = target_domain(self._settings.oracle)
        self._log_link = getattr(self._settings.oracle, "log_link", False)

    def learn(self, event: Event, y: Any, weight: Any) -> None:
        if type(y) is not float or not self._lowest < y < self._highest:
            y = self._checked_target(y)
        weights = None if weight == 1 else as_weights(weight)
        if weight:
            reader = self._read_to_learn(event)
            self._models[0].method.update(reader.X, y, weights, False, None, reader.extras)

    def _checked_target(self, y: Any) -> float:
        y = number("y", as_python(y), -math.inf)
        if not self._lowest <= y <= self._highest:
            raise ValueError(f"y must be {self._domain}, got {y}")
        return y

    def predict(self, event: Event) -> float:
        if not self._models:
            return 0.0
        score = self._keys.reader.score(event, self._models[0].method)
        return math.exp(min(score, LARGEST_EXPONENT)) if self._log_link else score

    def coefficients(self) -> tuple[dict[Any, float], float]:
        """Those of the terms, and the intercept."""
        if not self._models:
            return {}, 0.0
        estimate = self._models[0].estimate()
        return self._keys.named(estimate.coef[0].tolist()), estimate.intercept.item()


class EventClassifier(EventModel):
    """Each class after the first has a logistic model, of itself against all earlier classes.

    Unlike a softmax, that takes on a late class with no change to what has been learnt.
    """

    def __init__(self, kind: str, parameters: Parameters) -> None:
        super().__init__(kind, parameters)
        self._codes: dict[Any, int] = {}  # of the labels, in order of arrival
        # The models see different events, but must forget by one clock.
        self._clock = None if self._settings.half_life is None else np.zeros(1)

    def learn(self, event: Event, label: Any, weight: Any) -> None:
        weights = None if weight == 1 else as_weights(weight)
        code = self._codes.get(label, len(self._codes))
        if label is None or label != label:
            raise ValueError(f"y must be a label, got {label}")
        if not weight:
            return
        reader = self._read_to_learn(event)
        if code > len(self._models):
            self._add_model()
        self._codes[label] = code
        extras = reader.extras
        if self._clock is not None:
            self._clock += 1
            extras = Extras(reader.entries, times=self._clock)
        for own, model in enumerate(self._models, 1):
            if code <= own:
                model.method.update(reader.X, float(code == own), weights, False, None, extras)

    def probabilities(self, event: Event) -> dict[Any, float]:
        if len(self._codes) < 2:
            return dict.fromkeys(self._codes, 1.0)
        reader, found, left = self._keys.reader, {}, 1.0
        for label, code in reversed(self._codes.items()):
            found[label] = left
            if code:
                score = reader.score(event, self._models[code - 1].method)
                found[label], left = left * expit(score), left * expit(-score)
        return found


def expit(score: float) -> float:
    return 1 / (1 + math.exp(min(-score, LARGEST_EXPONENT)))


def as_python(value: Any) -> Any:
    """A Boolean counts as a number, as in River."""
    return int(value) if isinstance(value, bool | np.bool_) else value


def as_weights(weight: Any) -> Array:
    return np.array([number("w", as_python(weight), 0, ends="[)")])
