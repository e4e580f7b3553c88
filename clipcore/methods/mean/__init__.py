"""The mean's method."""
