"""The targets that an oracle accepts."""

from clipcore.oracles cimport Oracle


def target_domain(Oracle oracle not None):
    """The lowest and the highest target, and the same in words."""
    return oracle.lowest, oracle.highest, oracle.domain or "finite"
