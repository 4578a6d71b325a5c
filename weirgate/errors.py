"""Errors whose message is written for the user, and is shown without a traceback."""


class WeirgateError(Exception):
    """The command could not do its job."""

    exit_code = 1


class InputError(WeirgateError):
    """A file, option or name that the user gave is wrong."""

    exit_code = 2
