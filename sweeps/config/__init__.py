"""Turns a study's YAML and `--set` into typed settings."""
