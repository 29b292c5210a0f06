"""Looks an image up and pulls it with skopeo, and unpacks it with umoci, each in a sandbox of its own.

So a registry's redirects pass the gate like any command's connections, and a layer can't write elsewhere.
"""

import asyncio
import hashlib
import json
import os
import platform
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from core.config.hosts import Endpoint
from core.config.projects import Project
from core.config.secrets import Secrets
from core.environment.failures import FULL_DISK
from core.environment.image_names import LocalImage, RegistryImage, parse_image_name
from core.environment.products import size_of
from core.errors import WorkspaceError
from core.sandbox.image import RootImage, adapt_etc, image_env
from core.sandbox.launcher import Host
from core.sandbox.layout import remove_tree
from core.sandbox.mounts import COPIES
from core.sandbox.processes import Bounds, Process, Program, Stop, in_thread, run
from core.sandbox.proxy.gate import LOCAL_NAMES, Barred, BarredReason, Gate, anybody, is_listed
from core.sandbox.proxy.server import PROXY_ENV, Proxy
from core.sandbox.sandbox import Mount, MountAccess, Network
from core.text import headline

ANSWER_SECONDS = 60
MEASURE_SECONDS = 1
LARGEST_ANSWER = 4_000_000
LARGEST_ENV = 64_000
LONGEST_CAUSE = 200
ROOT = "rootfs"
_WORK, _SOURCE, _HOME = Path("/sandbox"), Path("/source"), Path("/dev/shm")
_LAYOUT = f"{_WORK}/layout:image"
_SETTINGS = ("policy.json", "registries.conf", "registries.conf.d", "registries.d")
# In memory, so that a kill leaves no password on the disk.
_WITH_LOGINS = ("/bin/sh", "-c", 'printf %s "$LOGINS" >"$REGISTRY_AUTH_FILE" && exec "$@"', "sh")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}
_ANOTHER_KIND = "Name an image that is built for this server, which is {}."
_PRIVATE = "Only the operator can name such an image, in the config."


class RegistryTrust(Enum):
    """Who named an image."""

    OPERATOR = auto()
    PROJECT = auto()
    """The configured branch, or a draft that an admin accepted."""
    DRAFT = auto()


@dataclass(frozen=True)
class WantedImage:
    name: str
    trust: RegistryTrust

    @property
    def source(self) -> RegistryImage | LocalImage:
        try:
            source = parse_image_name(self.name)
        except ValueError as error:
            raise PullFailed(str(error)) from None
        if isinstance(source, LocalImage) and self.trust is not RegistryTrust.OPERATOR:
            raise PullFailed(f"It is a file of the server. {_PRIVATE}")
        return source


class PullFailed(WorkspaceError):
    """Its text is the cause and the next move."""


class UnusableImage(PullFailed):
    """Pulling it again wouldn't help."""


class _Settings(BaseModel):
    env: list[str] | None = Field(None, alias="Env")


class _Configuration(BaseModel):
    os: str
    architecture: str
    config: _Settings | None = None


@dataclass(frozen=True)
class _Tools:
    """Runs the host's programs, with only one folder to write."""

    host: Host
    mounts: Sequence[Mount]
    env: dict[str, str]
    network: Network | None = None
    logins: str = "{}"

    async def run(self, argv: Sequence[str], bounds: Bounds) -> Process:
        program = Program([*_WITH_LOGINS, *argv], self.env, secrets={"LOGINS": self.logins})
        return await run(self.host.sandbox.confine(program, self.mounts, self.network), bounds)


@dataclass(frozen=True)
class ImagePuller:
    project: Project
    secrets: Secrets
    host: Host
    largest: int
    """In bytes, for the download and its unpacked files together."""

    async def look_up(self, wanted: WantedImage, folder: Path) -> str:
        """The digest that its name stands for. `folder` is empty, and the caller removes it."""
        async with self._online(wanted, await self._tools(folder)) as (tools, proxy):
            return await self._digest(wanted, tools, proxy)

    async def pull(self, wanted: WantedImage, digest: str, folder: Path) -> RootImage:
        """Leaves only ROOT in the empty `folder`."""
        umoci, offline = _program("umoci"), await self._tools(folder)
        async with self._watching(folder) as bounds:
            env = await self._download(wanted, digest, offline, bounds)
            argv = [umoci, "raw", "unpack", "--rootless", "--image", _LAYOUT, str(_WORK / ROOT)]
            if not (process := await offline.run(argv, bounds)).ok:
                raise self._stopped(process) or PullFailed(
                    f"It can't be unpacked: {self._said(process)}. Build it again, or update umoci."
                )
            # A locked folder would hide its size, and no program may become the service's user.
            if not (process := await offline.run(["chmod", "-R", "u+rX,ug-s", str(_WORK)], bounds)).ok:
                raise self._stopped(process) or PullFailed(f"Its files can't be read: {self._said(process)}.")
        if await asyncio.to_thread(size_of, folder) > self.largest:
            raise self._too_large
        await in_thread(_keep_root, folder)
        return await self._with_shell(RootImage(folder / ROOT, env))

    async def _download(
        self, wanted: WantedImage, digest: str, offline: _Tools, bounds: Bounds
    ) -> dict[str, str]:
        async with self._online(wanted, offline) as (tools, proxy):
            described = await self._skopeo(wanted, digest, tools, proxy, bounds, "inspect", "--config")
            env = _environment_in(described)
            # Older releases of umoci read no zstd.
            gzip = ("--dest-compress-format=gzip", "--dest-compress-level=1")
            copy = ("copy", "--quiet", "--remove-signatures", *gzip)
            await self._skopeo(wanted, digest, tools, proxy, bounds, *copy, to=[f"oci:{_LAYOUT}"])
            # Only a registry can be asked for one digest.
            if isinstance(wanted.source, LocalImage) and await self._digest(wanted, tools, proxy) != digest:
                raise PullFailed("It was replaced just now. Try again.")
        return env

    async def _digest(self, wanted: WantedImage, tools: _Tools, proxy: Proxy) -> str:
        # An archive is unpacked for every look at it.
        is_local = isinstance(wanted.source, LocalImage)
        seconds = self.project.setup_timeout.total_seconds() if is_local else ANSWER_SECONDS
        bounds = Bounds(seconds, LARGEST_ANSWER, disk_is_low=self.host.disk.is_still_low)
        manifest = await self._skopeo(wanted, None, tools, proxy, bounds, "inspect", "--raw")
        return f"sha256:{hashlib.sha256(manifest).hexdigest()}"

    async def _skopeo(
        self,
        wanted: WantedImage,
        digest: str | None,
        tools: _Tools,
        proxy: Proxy,
        bounds: Bounds,
        *words: str,
        to: Sequence[str] = (),
    ) -> bytes:
        source, options = wanted.source, []
        address = source.address(_SOURCE) if isinstance(source, LocalImage) else source.address(digest)
        if (registry := _registry(wanted)) and registry.name in LOCAL_NAMES:
            if not (wanted.trust is RegistryTrust.OPERATOR or is_listed(self.project, registry)):
                raise PullFailed(f"{registry} is the server itself. {_PRIVATE}")
            # As with Docker, a registry on the machine itself needs no certificate.
            options = ["--src-tls-verify=false" if to else "--tls-verify=false"]
        has_policy = any(mount.target.name == "policy.json" for mount in tools.mounts)
        skopeo = [_program("skopeo"), *["--insecure-policy"] * (not has_policy)]
        with proxy.watching() as barred:
            process = await tools.run([*skopeo, *words, *options, address, *to], bounds)
        if process.ok:
            return process.stdout
        raise self._stopped(process) or PullFailed(self._cause(wanted, process, list(barred.values())))

    async def _tools(self, folder: Path) -> _Tools:
        def prepare() -> _Tools:
            survey = self.host.views.survey((), self.host.hidden)
            for name in ("etc", "tmp"):
                (folder / name).mkdir()
            for name, content in survey.view.files.items():
                (folder / "etc" / name).write_bytes(content)
            mounts = [
                *(Mount(MountAccess.WRITE, Path(path), folder / "tmp") for path in ("/tmp", "/var/tmp")),
                *survey.view.mounts,
                *(
                    Mount(MountAccess.READ, COPIES, folder / "etc"),
                    Mount(MountAccess.WRITE, _WORK, folder / "work"),
                ),
            ]
            (folder / "work").mkdir()
            own = {"PATH": os.defpath, "HOME": str(_HOME), "REGISTRY_AUTH_FILE": str(_HOME / "auth.json")}
            return _Tools(self.host, mounts, {**PROXY_ENV, **survey.env, **own})

        return await in_thread(prepare)

    @asynccontextmanager
    async def _online(self, wanted: WantedImage, tools: _Tools) -> AsyncIterator[tuple[_Tools, Proxy]]:
        registry, may_log_in = _registry(wanted), wanted.trust is not RegistryTrust.DRAFT
        named = [registry] if registry and wanted.trust is RegistryTrust.OPERATOR else []
        proxy = Proxy(Gate(self.project, anybody, self.host.resolve, named))
        mounts = await asyncio.to_thread(list, _skopeo_mounts(wanted))
        logins = await asyncio.to_thread(_logins) if may_log_in else "{}"
        async with AsyncExitStack() as stack:
            if network := await self.host.sandbox.listen(proxy.ports):
                stack.callback(network.close)
                stack.push_async_callback(proxy.close)
                proxy.serve(network.listeners)
            yield replace(tools, mounts=[*tools.mounts, *mounts], network=network, logins=logins), proxy

    @asynccontextmanager
    async def _watching(self, folder: Path) -> AsyncIterator[Bounds]:
        """A small layer can unpack to any size, so the folder is measured while it grows."""
        is_too_large = False

        async def measure() -> None:
            nonlocal is_too_large
            while not is_too_large:
                began = time.monotonic()
                is_too_large = await asyncio.to_thread(size_of, folder) > self.largest
                await asyncio.sleep(
                    0 if is_too_large else max(MEASURE_SECONDS, 4 * (time.monotonic() - began))
                )

        async def lacks_room() -> bool:
            return is_too_large or await self.host.disk.is_still_low()

        measuring = asyncio.create_task(measure())
        try:
            yield Bounds(
                self.project.setup_timeout.total_seconds(),
                LARGEST_ANSWER,
                disk_is_low=lacks_room,
                limits=self.project.limits,
            )
        except PullFailed:
            if is_too_large:
                raise self._too_large from None
            raise
        finally:
            measuring.cancel()

    async def _with_shell(self, image: RootImage) -> RootImage:
        """Only running it shows whether it works here."""
        program = Program(["/bin/sh", "-c", "command -v bash || :"], image.env)
        confined = self.host.sandbox.confine(program, await asyncio.to_thread(image.mounts), None)
        process = await run(confined, Bounds(ANSWER_SECONDS, LARGEST_ENV, limits=self.project.limits))
        if not process.ok:
            raise UnusableImage(
                f"Commands need /bin/sh, and it has none that works ({self._said(process)}). "
                "Name an image with a shell, not a distroless one."
            )
        bash = re.fullmatch(rb"(/[\w/.+-]{1,200})\n", process.stdout)
        return replace(image, shell=bash[1].decode()) if bash else image

    @property
    def _too_large(self) -> UnusableImage:
        return UnusableImage(
            f"It takes more than {self.largest:,} bytes to download and unpack. "
            "Name a smaller one, or have the operator raise limits.environments_size."
        )

    def _stopped(self, process: Process) -> PullFailed | None:
        if process.stop is Stop.DISK or re.search("no space left on device|quota exceeded", process.stderr):
            return PullFailed(FULL_DISK)
        if process.stop is Stop.TIME and process.bounds.seconds != ANSWER_SECONDS:
            return PullFailed(
                f"It was stopped, since {process.complaint}. The operator can raise `setup_timeout`."
            )
        return process.stop and PullFailed(f"It was stopped, since {process.complaint}. Check its registry.")

    def _cause(self, wanted: WantedImage, process: Process, barred: Sequence[Barred]) -> str:
        said = process.stderr.lower()
        if isinstance(wanted.source, LocalImage) and "no image found" not in said:
            return f"It can't be read: {self._said(process)}. Check the path, and the tag after it."
        if "no image found" in said:
            return f"It has no build for this server. {_ANOTHER_KIND.format(_platform())}"
        if "x509:" in said:
            return (
                "Its registry's certificate isn't trusted. Name its authority in the service's SSL_CERT_FILE."
            )
        if re.search("unauthorized|denied|authentication required|invalid username", said):
            login = (
                "a draft is pulled with no login"
                if wanted.trust is RegistryTrust.DRAFT
                else "the operator runs `skopeo login`"
            )
            return f"Its registry refuses it. Check the name. If the image is private, {login}."
        if re.search(r"manifest unknown|name unknown|\b404\b", said):
            return "Its registry has no such image or tag. Check the name."
        if barred:
            return str(barred[0]) + " Try again once the server can reach it." * (
                barred[0].why is BarredReason.UNREACHABLE
            )
        return f"Skopeo says: {self._said(process)}. Check the name and the registry, and try again."

    def _said(self, process: Process) -> str:
        """The end, since Go's errors put the cause last."""
        last = "" if process.stop else process.stderr.strip().rpartition("\n")[2]
        line = self.secrets.redact(last.partition(' msg="')[2].removesuffix('"') or last or process.complaint)
        return headline(line.replace('\\"', '"')[::-1], LONGEST_CAUSE)[::-1].rstrip(".")


def _program(name: str) -> str:
    if not (found := shutil.which(name)):
        raise PullFailed(f"{name} is not installed. The operator installs it: apt install skopeo umoci.")
    return found


def _registry(wanted: WantedImage) -> Endpoint | None:
    return source.registry if isinstance(source := wanted.source, RegistryImage) else None


def _platform() -> str:
    return f"linux/{_ARCHITECTURES.get(platform.machine(), platform.machine())}"


def _environment_in(described: bytes) -> dict[str, str]:
    try:
        configuration = _Configuration.model_validate_json(described)
    except ValidationError:
        raise UnusableImage("It doesn't describe itself as a container image does. Check the name.") from None
    if (kind := f"{configuration.os}/{configuration.architecture}") != _platform():
        raise UnusableImage(f"It is built for {headline(kind, 40)}. {_ANOTHER_KIND.format(_platform())}")
    entries = (configuration.config and configuration.config.env) or []
    if sum(map(len, entries)) > LARGEST_ENV:
        raise UnusableImage(f"Its ENV is longer than {LARGEST_ENV:,} characters. Build it with less.")
    return image_env(entries)


def _skopeo_mounts(wanted: WantedImage) -> Iterator[Mount]:
    """The machine's settings for it, such as mirrors and the signatures that it demands."""
    if isinstance(source := wanted.source, LocalImage):
        if not os.access(source.path, os.R_OK):
            raise PullFailed("There is no such file that the service may read. Check the path.")
        yield Mount(MountAccess.READ, _SOURCE, source.path)
    system, own = Path("/etc/containers"), Path(".config/containers")
    # certs.d may hold a client's key, which is a login.
    names = (*_SETTINGS, *["certs.d"] * (wanted.trust is not RegistryTrust.DRAFT))
    for target, folder in ((system, system), (_HOME / own, Path.home() / own)):
        readable = (name for name in names if os.access(folder / name, os.R_OK))
        yield from (Mount(MountAccess.READ, target / name, folder / name) for name in readable)


def _logins() -> str:
    """What `skopeo login`, `podman login` and `docker login` stored. The later files count for more."""
    variable, home = os.environ.get, Path.home()
    files = [
        Path(variable("DOCKER_CONFIG") or home / ".docker", "config.json"),
        Path(variable("XDG_CONFIG_HOME") or home / ".config", "containers/auth.json"),
        Path(f"/run/containers/{os.getuid()}/auth.json"),
        *(Path(folder, "containers/auth.json") for folder in [variable("XDG_RUNTIME_DIR")] if folder),
        *(Path(file) for file in [variable("REGISTRY_AUTH_FILE")] if file),
    ]
    logins: dict[str, object] = {}
    for file in files:
        with suppress(OSError, ValueError, RecursionError):
            match json.loads(file.read_bytes()):
                case {"auths": dict(found)}:
                    logins |= {registry: login for registry, login in found.items() if login}
    return json.dumps({"auths": logins})


def _keep_root(folder: Path) -> None:
    unpacked = folder / "work" / ROOT
    if unpacked.is_symlink() or not unpacked.is_dir():
        raise UnusableImage("Its top is not a folder. Build it again.")
    adapt_etc(unpacked)
    unpacked.rename(folder / ROOT)
    for name in ("etc", "tmp", "work"):
        remove_tree(folder / name)
