"""Divides a corpus into training, validation and test clips."""
