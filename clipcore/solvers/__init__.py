"""Numerical solvers, which know nothing of tables, files or estimators."""
