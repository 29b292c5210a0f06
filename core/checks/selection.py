"""Which checks a change calls for."""

from collections.abc import Collection, Sequence

from pathspec import GitIgnoreSpec

from core.config.checks import Check

DOCUMENTS = GitIgnoreSpec.from_lines(["*.md", "*.rst", "*.adoc", "LICENSE", "NOTICE", "AUTHORS", "CHANGELOG"])


def select(checks: Sequence[Check], paths: Collection[str]) -> tuple[list[Check], list[str]]:
    """The checks that the paths touch, and the paths that none but linters cover."""
    covered = {
        check.name: set(GitIgnoreSpec.from_lines(check.paths).match_files(paths) if check.paths else paths)
        for check in checks
    }
    touched = [check for check in checks if covered[check.name] or not paths]
    return touched, sorted(
        set(paths).difference(*(covered[check.name] for check in checks if not check.lint))
    )
