"""Runs a trained network, scores it, and chooses among epochs or candidates."""
