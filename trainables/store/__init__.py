"""The content-addressed store, and the files in it."""
