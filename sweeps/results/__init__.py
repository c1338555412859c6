"""Reads a study's results from the store, for the analysis."""
