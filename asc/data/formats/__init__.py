"""Readers for the ways in which a corpus can be listed."""
