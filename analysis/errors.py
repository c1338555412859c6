"""The error for results or options that the user has to change."""


class ResultsError(ValueError):
    """The message names the cause."""
