"""Finds every secret that the settings name or hold."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from core.config.artifacts import AWS_SECRETS
from core.config.database import USUAL_PASSWORD
from core.config.disguises import disguises
from core.config.mcp import refuse_shared_secrets
from core.config.models import USUAL_KEYS
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.config.values import LONGEST_WORD

SLACK_SECRETS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET")
_USER_INFO = re.compile(r"https?://([^/]*)@", re.IGNORECASE)


def secrets_of(settings: Settings, variables: Mapping[str, str]) -> Secrets:
    projects = settings.projects.values()
    named = [settings.transcription.api_key_env] if settings.transcription else []
    named += [variable for model in settings.models.values() for variable in model.api_key_env]
    named += [project.forge.token_env for project in projects if project.forge]
    named += [project.forge.app_key_env for project in projects if project.forge]
    named += [agent.api_key_env for agent in settings.agents.values()]
    named += [client.token_env for client in settings.clients.values()]
    named += [each.secret_env for each in settings.hooks.values()]
    named += [*(each.secret_env for each in settings.webhooks), settings.web.search_key_env]
    urls = [project.repo for project in projects] + [model.base_url for model in settings.models.values()]
    urls += [*(each.url for each in settings.webhooks), settings.web.search_url]
    urls += [settings.transcription.base_url] if settings.transcription else []
    urls += [server.url for server in settings.mcp.values()]
    passwords = [url_credentials(url)[1] for url in urls if url]
    passwords.append(settings.database.written_password)
    named += [settings.database.password_env, USUAL_PASSWORD]
    names = [*SLACK_SECRETS, *AWS_SECRETS, *USUAL_KEYS.values(), *filter(None, named)]
    refuse_shared_secrets(settings.mcp, names)
    names += [name for server in settings.mcp.values() for name in server.secret_names]
    names += [name for plugin in settings.plugins.values() for name in plugin.secrets]
    for_setup = disguises(variables.get(name, "").strip() for each in projects for name in each.setup_secrets)
    return Secrets(variables, names, [*passwords, *map(unquote, passwords), *for_setup])


def url_credentials(url: str) -> tuple[str, str]:
    """The user name and the secret in an http(s) URL, as written. Forges also take a token as the user."""
    user, _, password = (match[1] if (match := _USER_INFO.match(url)) else "").partition(":")
    is_token = len(user) > LONGEST_WORD and password in ("", "x-oauth-basic") and "@" not in unquote(user)
    return ("", user) if is_token else (user, password)
