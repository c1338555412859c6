"""Fetches and unpacks the public corpora."""
