"""The diagonal method, which costs O(d) for each row."""
