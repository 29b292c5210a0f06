"""pip, with requirements files, extras and dependency groups."""

from dataclasses import replace

from core.environment.managers.python.automation import Automation
from core.environment.managers.python.interpreter import Interpreter
from core.environment.managers.python.manifests import option_lines
from core.environment.managers.python.project import (
    DEVELOPMENT_WORDS,
    TEST_WORDS,
    PythonProject,
    for_tests,
    named,
    packages_in,
)
from core.environment.managers.python.requirements import (
    RequirementsFile,
    listings,
    names,
    parse,
    read_listing,
)
from core.environment.managers.python.steps import PythonManager, PythonSteps, pip_install

MOST_LISTINGS = 6
_MAIN_WORDS = ("", "base", "common", "core", "main", "default", "app", "runtime")


async def _steps(project: PythonProject, automation: Automation, python: Interpreter) -> PythonSteps:
    extras, groups = project.extras, project.groups
    main = await _main_listings(project)
    tools = await _test_tools(project, automation, main)
    wanted_extras = sorted({*tools.extras, *(name for name in automation.extras if name in extras)})
    files = [*main, *[await read_listing(project.folder, path) for path in tools.files[:MOST_LISTINGS]]]
    outermost = _outermost(files)
    lines = [line for name in tools.groups for line in groups[name]]
    # A group may name the project's own extras, and those must not come from the index.
    own = [found for line in lines if names([line]) == {project.name} and (found := parse(line))]
    wanted_extras = sorted({*wanted_extras, *(name for found in own for name in found.extras)})
    if not project.is_package:
        lines += [*project.dependencies, *(line for name in wanted_extras for line in extras.get(name, ()))]
    arguments = list(dict.fromkeys(line for line in lines if names([line]) - {project.name}))
    if project.is_package:
        arguments[:0] = ["-e", f".[{','.join(wanted_extras)}]" if wanted_extras else "."]
    # With a hash in one file, pip wants one for everything in the same command.
    hashed = [word for each in outermost if each.has_hashes for word in ("-r", each.path)]
    plain = [word for each in outermost if not each.has_hashes for word in ("-r", each.path)]
    packages = names([*project.dependencies, *lines, *(line for each in files for line in each.lines)])
    packages |= packages_in(extras, wanted_extras)
    others = [line for line in tools.packages if names([line]) - packages - {project.name}]
    return PythonSteps(
        install=[*pip_install(hashed), *pip_install([*plain, *arguments]), *pip_install(others)],
        packages=packages | names(others),
        inputs=[path for each in files for path in each.files],
    )


async def _main_listings(project: PythonProject) -> list[RequirementsFile]:
    folder = project.folder
    paths = listings(folder, *_MAIN_WORDS) or listings(folder, "prod", "production")
    if not paths and not project.name:
        # An application that keeps them beside its code, with the tests at the top.
        paths = [path for path in ("src/requirements.txt", "app/requirements.txt") if path in folder.paths]
    return [await read_listing(folder, path) for path in paths[:MOST_LISTINGS]]


async def _test_tools(
    project: PythonProject, automation: Automation, main: list[RequirementsFile]
) -> Automation:
    """From the first place that names any. Those for development come late, as they bring much else."""
    extras, groups = project.extras, project.groups
    tox_groups = tuple(name for name in automation.groups if name in groups)
    by_name = Automation(
        files=tuple(listings(project.folder, *TEST_WORDS)),
        extras=tuple(named(extras, TEST_WORDS)),
        groups=tuple(dict.fromkeys([*named(groups, TEST_WORDS), *tox_groups])),
    )
    for_development = Automation(
        files=tuple(
            listings(project.folder, *DEVELOPMENT_WORDS, *TEST_WORDS) or listings(project.folder, "ci")
        ),
        extras=tuple(for_tests(extras)),
        groups=tuple(for_tests(groups)),
    )
    older = tuple(filter(parse, option_lines(project.options, "tests_require")))
    automated = Automation(packages=(*automation.packages, *older), files=automation.files)
    chosen = next(
        (each for each in (by_name, for_development, automated) if each != Automation()), Automation()
    )
    listed = [*main, *[await read_listing(project.folder, path) for path in chosen.files[:MOST_LISTINGS]]]
    packages = names(line for each in listed for line in each.lines)
    packages |= packages_in(extras, chosen.extras) | packages_in(groups, chosen.groups)
    # With no test runner among them, they are linters or only a part of what the tests need.
    return chosen if "pytest" in packages else replace(chosen, packages=automated.packages)


def _outermost(files: list[RequirementsFile]) -> list[RequirementsFile]:
    kept: list[RequirementsFile] = []
    for each in sorted(files, key=lambda each: -len(each.files)):
        if each.lines and not any(each.path in other.files for other in kept):
            kept.append(each)
    return kept


PIP = PythonManager("pip", _steps)
