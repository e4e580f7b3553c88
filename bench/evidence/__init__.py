"""Simulations of the paper's claims: `python -m bench.evidence` writes them into docs/."""
