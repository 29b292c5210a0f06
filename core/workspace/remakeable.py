"""What a package manager, a compiler or a cache can make again. Whatever is in doubt is not."""

from core.sandbox.folder import Folder, Parts

# What a virtual environment, conda and every cache that follows the tagging convention put at their top.
_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_FOLDERS = frozenset(
    {
        *("node_modules", "bower_components", "site-packages", "__pycache__", "__pypackages__", "CMakeFiles"),
        *(".tox", ".nox", ".eggs", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".gradle", ".dart_tool"),
        *(".pnpm-store", ".parcel-cache", ".turbo", ".next", ".nuxt", ".svelte-kit", "node-compile-cache"),
        *("htmlcov", ".nyc_output", ".hypothesis", ".stack-work", "dist-newstyle"),
    }
)
_IN_HOME = frozenset(
    tuple(path.split("/"))
    for path in (
        *(".cache", ".npm", ".yarn", ".bun", ".rustup", ".cargo/registry", ".cargo/git", ".m2/repository"),
        *(".nuget/packages", ".local/share/pnpm", ".local/share/uv", ".gem", ".hex", "go/pkg"),
    )
)
_ENDINGS = (".pyc", ".o", ".class", ".tsbuildinfo", ".gcda", ".gcno", ".coverage", ".eslintcache")


def is_remakeable_folder(root: Folder, parts: Parts, *, is_home: bool = False) -> bool:
    if parts[-1] in _FOLDERS or parts[-1].endswith(".egg-info") or (is_home and parts in _IN_HOME):
        return True
    return any(root.status((*parts, mark)) for mark in _MARKS)


def is_remakeable_file(name: str) -> bool:
    return name.endswith(_ENDINGS)
