"""Algorithm 1 of the paper: `ClippedSGD`, its callbacks and its C API."""
