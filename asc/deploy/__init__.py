"""Trained models as portable folders, and labels for new audio."""
