"""What `doctor` says about signing in to the console."""

from collections.abc import AsyncIterator

from bot.console_links import ROOT
from bot.doctor.findings import Finding, Grade, finding_of
from bot.oidc import Provider, Traffic
from bot.platforms.slack.installation import read_credentials
from core.config.loading import Config
from core.config.people import EMAIL, GROUP
from core.policy.roster import Roster

PART = "sign-in"


async def check_signing_in(config: Config) -> AsyncIterator[Finding]:
    settings, roster = config.settings, Roster(config.settings)
    by_provider = sorted(each for each in roster.listed if each.startswith((EMAIL, GROUP)))
    if settings.console.oidc:
        server = settings.server
        address = (server.public_url or f"http://{server.host}:{server.port}").rstrip("/") + ROOT
        yield await finding_of(PART, Provider.of(settings, config.secrets, address, Traffic()).check())
        if not (by_provider or any(person.email for person in settings.people.values())):
            advice = (
                "Give people an email in [people], or list addresses or group:NAME among a project's users."
            )
            yield Finding(Grade.PROBLEM, PART, f"Nobody could sign in through the provider. {advice}")
    elif by_provider:
        entry = by_provider[0].removeprefix(EMAIL)
        yield Finding(
            Grade.WARNING, PART, f"{entry} is listed, but without [console.oidc] it stands for nobody."
        )
    # A misspelt name that begins with S, U or W passes for one of Slack's ids.
    unknown = sorted(each for each in roster.listed if ":" not in each and not roster.person_of(each))
    if unknown and (settings.people or settings.console.oidc) and not read_credentials(config.secrets):
        advice = "Write a name from [people], an address, or group:NAME."
        yield Finding(Grade.WARNING, PART, f"Without Slack, {', '.join(unknown)} stands for nobody. {advice}")
