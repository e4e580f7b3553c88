"""The estimators' methods, one folder each. `method.Method` is their contract."""
