"""Failures that a user can act on. The command line prints them without a traceback."""


class HalluError(Exception):
    """The work could not start: a bad file, flag, config or model."""

    exit_status = 2


class RunError(HalluError):
    """The work started and broke down."""

    exit_status = 1


class RowError(HalluError):
    """One row cannot be used; a detector reports it and scores the others."""
