"""Google Cloud's usual variables, and where Vertex AI is for each region."""

import re

from core.config.secrets import Secrets
from core.errors import ConfigError

GOOGLE_CREDENTIALS = "GOOGLE_APPLICATION_CREDENTIALS"
SIGN_IN_TO_GOOGLE = (
    f"Set {GOOGLE_CREDENTIALS} to a service account's key file, "
    "or run `gcloud auth application-default login`. Then reload or restart."
)
GLOBAL = "global"
# These span several regions.
_HOSTS = {GLOBAL: "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


def vertex_region(configured: str | None, secrets: Secrets) -> str:
    region = configured or secrets.get("GOOGLE_CLOUD_LOCATION") or GLOBAL
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise ConfigError("GOOGLE_CLOUD_LOCATION must be a region's id, such as europe-west4. Correct it.")
    return region


def vertex_url(configured: str | None, secrets: Secrets) -> str:
    region = vertex_region(configured, secrets)
    return f"https://{_HOSTS.get(region, f'{region}-aiplatform')}.googleapis.com"
