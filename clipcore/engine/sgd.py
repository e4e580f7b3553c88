"""The engine's public face."""

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike

from clipcore._checks import Array, finite_array
from clipcore._core.kernels import faster_backend
from clipcore.engine.callbacks import as_oracle, as_schedule, as_set
from clipcore.engine.descent import Descent
from clipcore.engine.numpy_descent import NumpyDescent
from clipcore.oracles import Loss
from clipcore.sets import ConvexSet

BACKENDS = ("auto", "blas", "fused", "numpy")


class ClippedSGD:
    """Clipped stochastic gradient descent: Algorithm 1 of Das et al. (2024).

    For each sample, ``x <- project(x - step(t) * clip(gradient))``, where the whole gradient is
    rescaled to a norm of at most the clip level.

    Parameters
    ----------
    oracle : Oracle or callable
        One of `clipcore.oracles`, or a function ``gradient(x, sample)``. The sample is
        ``(row, y)``, or just the row if `update` is given no y.
    x0 : array of shape (d,)
        The start. It is copied, and is not projected.
    step : float, Schedule or callable
        The step size (eta), or a function of t = 1, 2, ...
    clip : float, Schedule or callable
        The clip level (Gamma). ``inf`` turns clipping off.
    constraint : ConvexSet or callable, optional
        One of `clipcore.sets`, or a function that returns the projection of x.
    backend : {"auto", "blas", "fused", "numpy"}
        Who does the vector operations. They agree to rounding.

    Examples
    --------
    >>> from clipcore import ClippedSGD, oracles
    >>> sgd = ClippedSGD(oracles.Mean(), [0, 0], step=1, clip=1)
    >>> sgd.update([3e200, 4e200]).last
    array([0.6, 0.8])
    """

    def __init__(
        self,
        oracle: Callable[..., Any],
        x0: ArrayLike,
        step: float | Callable[[int], float],
        clip: float | Callable[[int], float],
        constraint: ConvexSet | Callable[..., Any] | None = None,
        backend: str = "auto",
    ) -> None:
        if backend not in BACKENDS:
            raise ValueError(f"backend must be one of {BACKENDS}, got {backend!r}")
        start = finite_array("x0", x0)
        self._parts = parts = (
            as_oracle(oracle),
            start,
            as_schedule("step", step),
            as_schedule("clip", clip),
            as_set(constraint),
        )
        if type(oracle) is Loss:
            raise TypeError("Loss is abstract: use a subclass, or a plain function")
        if isinstance(oracle, Loss) and oracle.outputs != 1:
            raise TypeError(f"{oracle!r} has several scores, so only the estimators can use it")
        if parts[4] is not None:
            parts[4].check_width(len(start))
        self._backend = faster_backend(len(start)) if backend == "auto" else backend
        self._method: Descent | NumpyDescent = (
            NumpyDescent(*parts) if backend == "numpy" else Descent(*parts, self._backend)
        )

    def update(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Take one step for each row of X, or one step if X is 1-D.

        X may be float32 or float64 in any layout, or sparse. Bad input raises ValueError and
        changes nothing. Ctrl-C, or an error in a callback, keeps the steps already taken.
        """
        self._method.feed(X, y)
        return self

    @property
    def last(self) -> Array:
        """The iterate after the latest step, x_{T+1}."""
        return self._method.last

    @property
    def average(self) -> Array:
        """The mean of x_1 ... x_T, which includes the start and excludes `last`."""
        return self._method.average

    @property
    def n_steps(self) -> int:
        """The number of samples seen, T."""
        return self._method.n_rows

    @property
    def n_clipped(self) -> int:
        """The number of gradients that were longer than the clip level."""
        return self._method.n_clipped

    @property
    def backend(self) -> str:
        """The back end in use, which is "blas", "fused" or "numpy"."""
        return self._backend

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._parts, self._backend), self._method.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._method.restore(state)

    def __repr__(self) -> str:
        oracle, start, step, clip, constraint = self._parts
        return (
            f"<ClippedSGD of {oracle!r} in {len(start)} dimensions, step={step!r}, "
            f"clip={clip!r}, constraint={constraint!r}, after {self.n_steps} steps>"
        )
