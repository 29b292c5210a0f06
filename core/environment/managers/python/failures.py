"""What a failed install prints, with the cause and the next move."""

_INSTALL_IT = "Install it on the server, or set the project's `image`."
_STALE = "{} doesn't match {}. Run `{} lock` and commit the result."

FAILURES = {
    r"The lockfile at `uv\.lock` needs to be updated": _STALE.format("uv.lock", "pyproject.toml", "uv"),
    r"changed significantly since poetry\.lock": _STALE.format("poetry.lock", "pyproject.toml", "poetry"),
    r"Lockfile (?:hash )?does(?:n't| not) (?:match|satisfy)": _STALE.format(
        "pdm.lock", "pyproject.toml", "pdm"
    ),
    r"Pipfile\.lock is out-of-date": _STALE.format("Pipfile.lock", "the Pipfile", "pipenv"),
    r"DO NOT MATCH THE HASHES|Hash mismatch for": (
        "A download doesn't have the hash that the repository records. Check the index, or lock again."
    ),
    r"ensurepip is not\s+available": (
        "This Python can't make virtual environments. Install python3-venv on the server."
    ),
    r"\b401 (?:Client )?(?:Error|Unauthorized)|HTTP error 401|User for \S+:|Authorization error accessing": (
        "The package index wants credentials. "
        "Put them in a variable such as PIP_INDEX_URL, and name it in `setup_secrets`."
    ),
    r"Required uv version `([^`\n]{1,40})` does not match": (
        r"The project needs uv \1. Install that version on the server."
    ),
    r"requires a different Python: (\S+) not in '([^'\n]{1,60})'": (
        rf"A package needs Python \2, and \1 was used. {_INSTALL_IT}"
    ),
    r"fatal error: (\S{1,80}\.h): No such file": (
        rf"A package is compiled against \1, which is missing. {_INSTALL_IT}"
    ),
    r"(pg_config|mysql_config|mariadb_config|pkg-config|gdal-config)(?: executable|:) not found": (
        rf"Compiling a package needs \1, which is missing. {_INSTALL_IT}"
    ),
    r"command '(?:\S*[/-])?(gcc|g\+\+|cc|clang)' failed: No such file|can't find (Rust) compiler": (
        rf"Compiling a package needs \1\2, which is missing. {_INSTALL_IT}"
    ),
    r"ResolutionImpossible": (
        "The project's requirements conflict with each other. Fix them, or write the project's `setup`."
    ),
    # Before the next, which pip goes on to say as well.
    r"Retry\(total=0,[^\n]{0,200}after connection broken": (
        "The package index doesn't answer. Try again once the server can reach it."
    ),
    r"No matching distribution found for (\S{1,100})": (
        r"The package index has no \1 for this Python. "
        "Fix the requirement, or pin another Python in .python-version."
    ),
    r"Could not open requirements file: .{0,60}'([^'\n]{1,200})'": (
        r"The requirements include \1, which is missing. Fix that line."
    ),
    r"Invalid requirement: ('[^\n]{1,100}?')": r"pip can't read the requirement \1. Fix that line.",
    r"Failed (?:building wheel for|to build) [`']?([\w.=-]{1,100})": (
        r"\1 can't be built here. "
        "Update it, pin another Python in .python-version, or set the project's `image`."
    ),
}
