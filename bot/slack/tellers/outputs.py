"""Attaches the files that the agent left in its output folder."""

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Upload
from bot.slack.tellers.narration import Narration
from core.sessions import events
from core.sessions.log import Entry


def tell(narration: Narration, entry: Entry) -> None:
    match event := entry.event:
        case events.OutputSaved(blob=str(blob)):
            upload = Upload(**narration.address, name=event.name.replace("/", "-"), blob=blob)
            parcels.put(narration.tx, narration.key_of(entry), upload)
        case events.OutputSaved():
            narration.view.caveats.append(
                f"{event.name} is past the limit for attachments. It stays in the output folder, "
                "from where !publish can share it."
            )
