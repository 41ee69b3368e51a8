"""The errors whose message is meant for the user."""


class SkysiftError(Exception):
    """Something went wrong that the message explains in full. Exit status 1."""


class InputError(SkysiftError):
    """One input file cannot be used. A job records it and goes on with the rest."""


class UsageError(SkysiftError, ValueError):
    """The call itself is wrong: a bad option, model, dataset or recipe. Exit status 2."""
