"""The methods' definitions in plain NumPy, with all rows in memory."""
