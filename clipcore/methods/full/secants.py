"""Steps from an old factor, mended by how the gradient has changed since (BFGS)."""

from clipcore._checks import Array
from clipcore.methods.full.system import System


class Secants:
    def __init__(self, system: System) -> None:
        self.system, self.n_steps = system, 0
        self.pairs: list[tuple[Array, Array]] = []  # each move, and its change of the gradient
        self.last: tuple[Array, Array] | None = None

    def is_old(self) -> bool:
        """Whether it has stepped from any point but the one at which the system was made."""
        return self.n_steps > 1

    def step(self, x: Array, gradient: Array) -> tuple[Array, float, bool]:
        """The step, its squared length in the curvature, and whether it was found."""
        last, self.last = self.last, (x, gradient)
        self.n_steps += 1
        if last is None:
            step, found = self.system.step(x, gradient)
            return step, float(step @ (self.system @ step)), found
        move, change = x - last[0], gradient - last[1]
        if move @ change > 0:
            self.pairs.append((move, change))
        step = -self._solve(gradient, len(self.pairs))
        return step, float(-step @ gradient), True

    def _solve(self, vector: Array, n_pairs: int) -> Array:
        """The inverse curvature times the vector, as the first pairs have it."""
        if not n_pairs:
            return self.system.inverse @ vector
        move, change = self.pairs[n_pairs - 1]
        bend = move @ change
        share = move @ vector / bend
        rest = self._solve(vector - share * change, n_pairs - 1)
        return rest + (share - change @ rest / bend) * move
