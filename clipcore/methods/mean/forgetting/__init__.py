"""The mean with a half-life."""
