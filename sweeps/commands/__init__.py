"""The work behind each command, a module per command."""
