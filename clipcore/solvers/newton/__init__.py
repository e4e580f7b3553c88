"""The clipped M-estimator of weighted rows in memory, by Newton and interior-point methods."""
