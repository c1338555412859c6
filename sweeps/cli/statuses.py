"""The command's exit statuses."""

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
