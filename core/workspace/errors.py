"""What can go wrong with a repository, a checkout or a file in it."""

from core.errors import ThreadsmithError


class WorkspaceError(ThreadsmithError):
    """A checkout, a snapshot or a command could not be made or run."""


class RepositoryError(WorkspaceError):
    """The project's repository can't be read, or lacks the branch."""


class EnvironmentBroken(WorkspaceError):
    """The project's setup or one of its services failed, so its commands can't be expected to work."""


class FileError(WorkspaceError):
    """A path can't be used as asked."""


class MissingFile(FileError):
    """Nothing is at the path."""
