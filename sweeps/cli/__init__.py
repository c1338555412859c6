"""The `scenesweep` command: its options and its exit statuses."""
