"""The files that say which keys of the store a study or a search owns."""
