"""Posts a published artifact's card, and edits it as its link changes."""

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Upload
from bot.slack.tellers.narration import Narration
from bot.slack.views.artifacts import card
from core.artifacts.events import ArtifactChanged
from core.sessions.log import Entry
from storage.chat import outbox
from storage.files import artifacts
from storage.files.artifacts import Reach


def tell(narration: Narration, entry: Entry) -> None:
    event, tx = entry.event, narration.tx
    if not (isinstance(event, ArtifactChanged) and (artifact := artifacts.find(tx, event.artifact_id))):
        return
    key, is_first = f"artifact/{artifact.id}", event.change == "published"
    if is_first:
        narration.view.spoke_at = entry.seq
        if artifact.reach == Reach.THREAD:
            parcels.put(tx, f"{key}/file", Upload(**narration.address, name=artifact.name, blob=artifact.id))
    elif not outbox.find(tx, key) and event.change != "relinked":
        # With no card to edit, this would be a new message in a thread that went quiet weeks ago.
        return
    narration.post(key, card(artifact, tx.now, is_first=is_first), owed=is_first)
