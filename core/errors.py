"""The root of every error that is meant for a person."""


class ThreadsmithError(Exception):
    """A failure whose message names the cause and the next move, and needs no traceback."""


class ConfigError(ThreadsmithError):
    """The operator's set-up is wrong."""


class Refused(ThreadsmithError):
    """A request that was understood and will not be carried out."""
