"""Learning from dicts, one at a time."""
