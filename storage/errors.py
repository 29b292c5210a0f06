"""Why stored state can't be used."""


class StorageError(Exception):
    """The message names the cause and the next move."""
