"""What is read from an Estimate."""
