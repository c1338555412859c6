"""The `scenesweep` command: its options, its exit statuses and what it prints."""
