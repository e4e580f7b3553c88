"""The default method of the regressions: a held sample, and a quadratic summary of the rest."""
