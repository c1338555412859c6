"""Times a study's stages, and predicts its hours and disk."""
