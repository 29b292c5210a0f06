"""Where a project is on its forge, derived from its git address."""

import re
from dataclasses import dataclass

from core.config.forge import Forge, ForgeKind
from core.errors import ConfigError

_HTTP = re.compile(r"(?P<scheme>https?)://(?:[^/]*@)?(?P<host>[^/]+)/(?P<path>.+)", re.IGNORECASE)
_SSH = re.compile(r"(?:ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+)?/(?P<path>.+)", re.IGNORECASE)
_SCP = re.compile(r"(?:[^/:]*@)?(?P<host>[^/:]+):(?!//)/?(?P<path>.+)")
_API_PATHS = {ForgeKind.GITHUB: "/api/v3", ForgeKind.GITLAB: "/api/v4", ForgeKind.GITEA: "/api/v1"}


@dataclass(frozen=True)
class ForgeAddress:
    api_url: str
    repo: str
    """Such as acme/shop."""
    site: str
    """The host and path below which the forge's pages are."""

    def linked_pull_requests(self, text: str) -> set[int]:
        page = rf"https?://(?:www\.)?{re.escape(self.site)}/{re.escape(self.repo)}"
        link = rf"{page}/(?:pulls?|(?:-/)?merge_requests)/(\d{{1,9}})\b"
        return {int(number) for number in re.findall(link, text, re.IGNORECASE)}


def locate(project: str, git_url: str, forge: Forge) -> ForgeAddress:
    found = _HTTP.fullmatch(git_url) or _SSH.fullmatch(git_url) or _SCP.fullmatch(git_url)
    path = found["path"].strip("/").removesuffix(".git") if found else ""
    repo = forge.repo or _repo_in(path, forge)
    if "/" not in repo or not (found or forge.api_url):
        raise ConfigError(
            f"Can't tell where {project} is on {forge.kind} from its git address. "
            f"Set projects.{project}.forge.api_url and .repo."
        )
    if found and not forge.api_url:
        below = path.removesuffix(repo) if path.endswith(f"/{repo}") else ""
        site = f"{found['host'].lower()}/{below}".rstrip("/")
        return ForgeAddress(
            _usual_api(found.groupdict().get("scheme", "https"), site, forge.kind), repo, site
        )
    api_url = str(forge.api_url).rstrip("/")
    return ForgeAddress(api_url, repo, _site_of(api_url, forge.kind))


def _repo_in(path: str, forge: Forge) -> str:
    if forge.kind is not ForgeKind.GITLAB:
        return "/".join(path.split("/")[-2:])
    # Groups nest, so only the API's address can tell a group from the folder that GitLab is served in.
    folder = _site_of(forge.api_url.rstrip("/"), forge.kind).partition("/")[2] if forge.api_url else ""
    return path.removeprefix(f"{folder}/")


def _usual_api(scheme: str, site: str, kind: ForgeKind) -> str:
    host = site.removeprefix("www.").removeprefix("ssh.")
    if kind is ForgeKind.GITHUB and (host == "github.com" or host.endswith(".ghe.com")):
        return f"https://api.{host}"
    return f"{scheme.lower()}://{site}{_API_PATHS[kind]}"


def _site_of(api_url: str, kind: ForgeKind) -> str:
    rest = re.sub(r"^[^/]*//(?:[^/]*@)?", "", api_url)
    suffix = _API_PATHS[kind]
    return rest.removesuffix(suffix) if rest.endswith(suffix) else rest.removeprefix("api.")
