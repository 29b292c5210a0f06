"""Real Vitest, Jest, Mocha, ESLint, Prettier and TypeScript for a test's project, with no network.

files = {"package.json": package_json("vitest", scripts={"test": "vitest run"}), ...}
report = await lab.check(files, command, **js_packages("vitest"))
"""

import json
import os
import shlex
from pathlib import Path

from tests.support import require

PROGRAMS = {name: name for name in ("vitest", "jest", "mocha", "eslint", "prettier")} | {"typescript": "tsc"}


def js_runners():
    """The folder whose node_modules `.ci/run` fills."""
    servers = os.environ.get("THREADSMITH_TEST_SERVERS")
    folder = Path(servers or "").parent / "js-runners"
    require(
        servers and folder.is_dir(), "the JavaScript runners are not installed; .ci/run shows how to get them"
    )
    return folder.resolve()


def package_json(*packages, **fields):
    """A manifest with `packages` among its dev dependencies."""
    wanted = {"devDependencies": dict.fromkeys(packages, "*")} if packages else {}
    return (
        json.dumps({"name": "shop", "version": "1.0.0", "private": True, **fields, **wanted}, indent=2) + "\n"
    )


def js_packages(*packages):
    """Project settings that install `packages` and no others. Checks are still inferred from package.json.

    node_modules is a real folder of links, since runners keep their caches in it.
    """
    folder = js_runners()
    installed = shlex.quote(str(folder / "node_modules"))
    steps = ["mkdir -p node_modules/.bin"]
    for name in packages:
        steps.append(f"ln -sfn {installed}/{name} node_modules/{name}")
        steps.append(f"ln -sfn {installed}/.bin/{PROGRAMS[name]} node_modules/.bin/{PROGRAMS[name]}")
    return {"mounts": [str(folder)], "setup": " && ".join(steps)}
