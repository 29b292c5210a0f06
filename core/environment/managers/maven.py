"""Maven builds, with their modules."""

import re
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from core.config.checks import Check
from core.environment.machine import Machine
from core.environment.managers.java import choose_jdk, is_side_project, runner
from core.environment.managers.manager import Declared, Ecosystem, Install
from core.environment.managers.manifest_parsing import code_lines, declared, parsed
from core.environment.source import SourceTree

WRAPPER_PROPERTIES = ".mvn/wrapper/maven-wrapper.properties"
# Maven fetches a plugin's parts only as it uses them, so `dependency:go-offline` misses the test runner's.
# This goes all the way to starting that runner, and then selects no test.
_REHEARSAL = (
    "test '-Dtest=*#none' -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false "
    "-Dmaven.test.failure.ignore"
)
_REMOVE_OUTPUT = '(shopt -s globstar; for pom in **/pom.xml; do rm -rf "./${pom%pom.xml}target"; done)'
_RELEASES = ("maven.compiler.release", "maven.compiler.target", "maven.compiler.source", "java.version")
_PROPERTY = re.compile(r"\$\{([^${}]{1,200})\}")


async def detect(folder: SourceTree, machine: Machine) -> Install | None:
    if "pom.xml" not in folder.paths or is_side_project(folder):
        return None
    pom, broken = await parsed(folder, "pom.xml", _parse, Element("project"))
    properties = _properties(pom)
    releases = (_filled(properties.get(name, ""), properties) for name in _RELEASES)
    jdk, env = await choose_jdk(folder, machine, "pom.xml", next(filter(None, releases), ""))
    maven = await runner(folder, machine, "mvn", "mvnw", WRAPPER_PROPERTIES)
    mvn = f"{maven.command} -B"
    report = "*target/surefire-reports/TEST-*.xml"
    return Install(
        "maven",
        # Cleaning leaves no class that was compiled from this commit.
        setup=f"{mvn} -q {_REHEARSAL} && {{ {mvn} -q clean || {_REMOVE_OUTPUT}; }}",
        checks=(Check(name="maven", run=f"{mvn} --offline --fail-at-end test", junit=report),),
        inputs=("**/pom.xml", "/.mvn/extensions.xml", "/.mvn/maven.config", f"/{WRAPPER_PROPERTIES}"),
        env=env,
        path=jdk.path,
        notes=jdk.notes,
        problem=broken or maven.problem,
    )


def _parse(text: str) -> Element:
    # Maven also knows HTML's entities, which turn up in developers' names.
    root: Element = fromstring(re.sub(r"&(?!amp;|lt;|gt;|quot;|apos;)\w{1,20};", "?", text.lstrip()))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _properties(pom: Element) -> dict[str, str]:
    return {each.tag: (each.text or "").strip() for each in pom.iterfind("properties/*")}


def _filled(text: str, properties: dict[str, str]) -> str:
    return _PROPERTY.sub(lambda found: properties.get(found[1], found[0])[:200], text)


def read_pom(text: str) -> Declared:
    pom = _parse(text)
    properties = _properties(pom)
    own_group, own_version = (
        _text(pom, key) or _text(pom, f"parent/{key}") for key in ("groupId", "version")
    )
    entries, used = [], set()
    for element in pom.iter():
        if element.tag in ("repository", "pluginRepository") and _text(element, "url"):
            entries.append(("repositories", _text(element, "url")))
        if element is pom or element.tag == "exclusion" or not (artifact := _text(element, "artifactId")):
            continue
        group, version = _text(element, "groupId"), _text(element, "version")
        used.update(_PROPERTY.findall(version))
        is_related = own_group.startswith(group) or group.startswith((own_group, "${project."))
        if group and version and is_related and version in (own_version, "${project.version}"):
            version = "this project's"
        kind = _text(element, "scope") or ("" if element.tag == "dependency" else element.tag)
        details = [_filled(version, properties), _text(element, "classifier"), _text(element, "type")]
        details += [f"without {each.text}" for each in element.iterfind("exclusions/*/artifactId")]
        name = ":".join(filter(None, (group, artifact))) + (f" ({kind})" if kind else "")
        entries.append((name, " ".join(filter(None, details))))
    # A module or a parent may take its versions from these.
    entries += [
        (name, value)
        for name, value in properties.items()
        if "version" in name.lower() and name not in used and value != own_version
        if f"${{{name}}}" != own_version
    ]
    return declared(entries, [each.text for each in pom.iter("module")])


def read_options(text: str) -> Declared:
    options = " ".join(code_lines(text, "#")).split()
    own_version = ("-Drevision=", "-Dsha1=", "-Dchangelist=")
    return declared(("Maven's options", each) for each in options if not each.startswith(own_version))


def read_wrapper(text: str) -> Declared:
    settings = (line.partition("=") for line in code_lines(text, "^#"))
    return declared((name.strip(), value.strip()) for name, _, value in settings if "Url" in name)


ECOSYSTEM = Ecosystem(
    ("pom.xml",),
    detect,
    readers={
        "pom.xml": read_pom,
        "**/.mvn/extensions.xml": read_pom,
        "**/.mvn/maven.config": read_options,
        "maven-wrapper.properties": read_wrapper,
    },
    failures={
        r"(?:release version|invalid (?:target|source) release:) ([\d.]{1,10})": (
            r"The project needs Java \1, which this machine's JDK can't compile. Install it, or set `image`."
        ),
        r"No compiler is provided in this environment": (
            "This machine's Java has no compiler. Install a JDK, or set `image`."
        ),
        r"Could not transfer .{0,1000}(?:401 Unauthorized|status(?: code)?: 401)": (
            "A Maven repository wants credentials. "
            "Write a `setup` that uses them, and name them in `setup_secrets`."
        ),
        r"Could not find artifact (\S{1,200})": (
            r"No Maven repository has \1. Correct pom.xml, or write a `setup` that installs it."
        ),
        r"\[ERROR\] COMPILATION ERROR": (
            "The source doesn't compile, so Maven can't fetch what its tests need. Correct the source first."
        ),
    },
)
