"""Saved models: the schema of format 2, its mapping to objects, and migrations from format 1."""
