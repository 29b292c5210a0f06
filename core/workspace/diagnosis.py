"""Names the fix for a sandbox that won't start."""

from collections.abc import Mapping
from pathlib import Path

NOT_LINUX = "The sandbox needs Linux. On macOS, run Threadsmith in a Linux container or virtual machine."
NO_BUBBLEWRAP = "bubblewrap is not installed. Install it: apt install bubblewrap, or dnf install bubblewrap."
NO_NSENTER = "nsenter is not installed. Install it: apt install util-linux, or dnf install util-linux."

_KUBERNETES = (
    "In Kubernetes, give the pod hostUsers: false, procMount: Unmasked and an Unconfined seccomp profile."
)
_DOCKER = (
    "Start the Docker container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined."
)
_APPARMOR = "Ubuntu's AppArmor restricts user namespaces; give bwrap a 'userns' profile (docs/sandbox.md)."
_SWITCHED_OFF = "User namespaces are switched off; run: sysctl -w {}"
_OTHERWISE = "bubblewrap needs unprivileged user namespaces; see docs/sandbox.md."


def diagnose(failure: str, environ: Mapping[str, str], root: Path = Path("/")) -> str:
    return f"{failure} {_fix(environ, root)}"


def _fix(environ: Mapping[str, str], root: Path) -> str:
    if _setting(root, "user/max_user_namespaces") == "0":
        return _SWITCHED_OFF.format("user.max_user_namespaces=15000")
    if _setting(root, "kernel/unprivileged_userns_clone") == "0":
        return _SWITCHED_OFF.format("kernel.unprivileged_userns_clone=1")
    if "KUBERNETES_SERVICE_HOST" in environ:
        return _KUBERNETES
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        return _DOCKER
    if _setting(root, "kernel/apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR
    return _OTHERWISE


def _setting(root: Path, name: str) -> str | None:
    try:
        return (root / "proc/sys" / name).read_text().strip()
    except OSError:
        return None
