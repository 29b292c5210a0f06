"""Maven's mirrors and repositories. Its files are read, since Maven itself takes seconds to answer."""

import asyncio
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring
from zipfile import BadZipFile, ZipFile

from defusedxml.ElementTree import fromstring

from core.environment.registry_settings.found import FoundRegistries, logger, read_text
from core.sandbox.proxy.server import JAVA_DIRECT_HOSTS, PORT

SETTINGS = ".m2/settings.xml"
_REPOSITORIES = {"repositories": "repository", "pluginRepositories": "pluginRepository"}
_SWITCHES = ("releases", "snapshots")


async def find_maven() -> FoundRegistries:
    return await asyncio.to_thread(_find)


def _find() -> FoundRegistries:
    found, files = FoundRegistries(), [Path.home() / SETTINGS]
    if program := shutil.which("mvn"):
        homes = filter(None, [Path(program).resolve().parents[1], os.environ.get("MAVEN_HOME")])
        for home in map(Path, dict.fromkeys(homes)):
            files.append(home / "conf/settings.xml")
            _note_defaults(found, home)
    # Written without Maven too, for a repository that brings it through ./mvnw.
    documents = [document for file in files if (document := _parsed(file)) is not None]
    if program or documents:
        settings = Element("settings")
        settings.extend([_mirrors(found, documents), _proxies(), _profiles(found, documents)])
        _fill(SubElement(settings, "activeProfiles"), activeProfile="machine")
        indent(settings)
        found.home_files[SETTINGS] = tostring(settings, "unicode") + "\n"
    return found


def _note_defaults(found: FoundRegistries, home: Path) -> None:
    """They are in the POM from which all others inherit."""
    for jar in home.glob("lib/maven-model-builder*.jar"):
        with suppress(OSError, KeyError, BadZipFile, ParseError), ZipFile(jar) as archive:
            pom = fromstring(archive.read("org/apache/maven/model/pom-4.0.0.xml"))
            for repository in pom.iterfind("{*}repositories/{*}repository"):
                found.registry(_text(repository, "url"))


def _parsed(file: Path) -> Element | None:
    try:
        return fromstring(text.lstrip()) if (text := read_text(file)) else None
    except (ParseError, ValueError):
        logger.warning("Its registries are unknown until this file is valid XML", file=str(file))
        return None


def _mirrors(found: FoundRegistries, documents: list[Element]) -> Element:
    mirrors, seen = Element("mirrors"), set()
    for mirror in (each for document in documents for each in document.iterfind("{*}mirrors/{*}mirror")):
        name, is_blocked = _text(mirror, "id"), _text(mirror, "blocked") == "true"
        # One that is blocked has a made-up address, which must not become reachable.
        if name not in seen and (
            url := (FoundRegistries() if is_blocked else found).registry(_text(mirror, "url"))
        ):
            seen.add(name)
            fields = {key: _text(mirror, key) for key in ("id", "mirrorOf", "blocked")}
            _fill(SubElement(mirrors, "mirror"), **fields, url=url)
    return mirrors


def _proxies() -> Element:
    proxies = Element("proxies")
    for protocol in ("https", "http"):
        fields = {"host": "127.0.0.1", "port": str(PORT), "nonProxyHosts": JAVA_DIRECT_HOSTS}
        _fill(SubElement(proxies, "proxy"), id=f"sandbox-{protocol}", protocol=protocol, **fields)
    return proxies


def _profiles(found: FoundRegistries, documents: list[Element]) -> Element:
    """One, with the repositories of all that are active."""
    chosen = {
        (each.text or "").strip()
        for document in documents
        for each in document.iterfind("{*}activeProfiles/*")
    }
    active = [
        each
        for document in documents
        for each in document.iterfind("{*}profiles/{*}profile")
        if _text(each, "id") in chosen or _text(each, "activation/{*}activeByDefault") == "true"
    ]
    profiles = Element("profiles")
    _fill(profile := SubElement(profiles, "profile"), id="machine")
    for group, tag in _REPOSITORIES.items():
        parent = SubElement(profile, group)
        listed = {
            _text(each, "id"): each for one in reversed(active) for each in one.iterfind(f"{{*}}{group}/*")
        }
        for name, repository in listed.items():
            if url := found.registry(_text(repository, "url")):
                _fill(copy := SubElement(parent, tag), id=name, url=url)
                for switch in _SWITCHES:
                    _fill(SubElement(copy, switch), enabled=_text(repository, f"{switch}/{{*}}enabled"))
    return profiles


def _text(element: Element, path: str) -> str:
    text = element.findtext(f"{{*}}{path}", "").strip().replace("${user.home}", str(Path.home()))
    return re.sub(r"\$\{env\.(\w+)\}", lambda name: os.environ.get(name[1], ""), text)


def _fill(element: Element, **fields: str) -> None:
    for name, text in fields.items():
        if text:
            SubElement(element, name).text = text
