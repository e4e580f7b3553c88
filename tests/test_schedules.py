"""The schedules' values and checks."""

import pickle

import numpy as np
import pytest

from clipcore.schedules import Constant, InverseTime, Power


@pytest.mark.parametrize(
    ("schedule", "t", "value"),
    [
        (Constant(0.5), 9, 0.5),
        (Constant(np.inf), 1, np.inf),
        (InverseTime(6), 1, 6),
        (InverseTime(6, 2), 10, 0.5),
        (InverseTime(1), 2**40, 2.0**-40),
        (Power(3, -0.5), 4, 1.5),
        (Power(3, 0.5, 5), 4, 9),
    ],
)
def test_worked_values_survive_pickling(schedule, t, value):
    twin = pickle.loads(pickle.dumps(schedule))
    assert twin == schedule
    assert schedule(t) == twin(t) == value


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("value", lambda: Constant(0)),
        ("value", lambda: Constant(np.nan)),
        ("scale", lambda: InverseTime(-1)),
        ("scale", lambda: Power(np.inf, 0.5)),
        ("offset", lambda: InverseTime(1, -1)),
        ("exponent", lambda: Power(1, 2)),
        ("t", lambda: InverseTime(1)(0)),
    ],
)
def test_bad_values_are_named(name, call):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        call()


def test_schedules_cannot_change():
    with pytest.raises(AttributeError):
        InverseTime(1).scale = -1
