"""Sets a visual check's screenshots beside their baselines."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from core.checks.edits import listing
from core.config.checks import JourneyCheck
from core.journeys.album import Album
from core.sessions.shots import Difference, Shot
from core.sessions.verdicts import CheckResult, Verdict
from storage import baselines
from storage.baselines import Page
from storage.database import Transaction

UNDECIDED = "Only a person can accept that, on a card; !check brings one."


@dataclass(frozen=True)
class Looks:
    album: Album

    async def differences(self, check: JourneyCheck, shots: Sequence[Shot]) -> list[Difference]:
        found = [await self._difference(check, shot) for shot in shots if shot.name in check.page_shots]
        return list(filter(None, found))

    async def _difference(self, check: JourneyCheck, shot: Shot) -> Difference | None:
        from core.journeys import pixels

        page = Page(self.album.session.project, check.name, shot.name)

        def stored(tx: Transaction) -> tuple[list[str], bytes | None]:
            known = baselines.of(tx, page)
            current = baselines.picture(tx, page, known[0].version) if known else None
            return [each.sha256 for each in known], current

        approved, before = await self.album.artifacts.database.read(stored)
        after, summary = await self.album.read(shot), f"{shot.name} has no baseline"
        if before:
            percent = 100 * await asyncio.to_thread(pixels.share_changed, before, after)
            if percent <= check.tolerance:
                return None
            amount = f"{percent:.1f}%" if percent >= 0.1 else "under 0.1%"
            summary = f"{shot.name} differs from its baseline in {amount} of its pixels"
        sheet = await asyncio.to_thread(pixels.sheet, before, after)
        return Difference(
            before=approved[0] if approved else None,
            after=shot,
            sheet=await self.album.keep(f"{shot.name}-compared", sheet),
            summary=summary,
            was_baseline=shot.sha256 in approved,
        )


def with_differences(result: CheckResult, differences: Sequence[Difference]) -> CheckResult:
    if not differences:
        return result
    update = {"verdict": Verdict.UNVERIFIED, "reason": f"{summary_of(differences)} {UNDECIDED}"}
    return result.model_copy(update=update | {"counts": None, "differences": tuple(differences)})


def summary_of(differences: Sequence[Difference]) -> str:
    return f"{listing([each.summary for each in differences])}."
