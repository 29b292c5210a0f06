"""A published artifact's card, the files that the agent leaves, and screenshots."""

from collections.abc import Iterator

from bot.chat.message import (
    Bold,
    Button,
    Buttons,
    File,
    Line,
    Link,
    Message,
    Part,
    Picture,
    Press,
    Rows,
    SmallPrint,
    Time,
)
from bot.chat.present.presenter import Shown, ThreadContext, Where, detail, presents
from bot.chat.text import one_line, short
from core.artifacts.events import ArtifactChanged
from core.artifacts.links import NO_ADDRESS
from core.artifacts.media import is_picture, size_in_words
from core.sessions.events import OutputSaved
from core.sessions.log import Entry
from core.sessions.verdicts import Shot
from storage.chat import outbox
from storage.files import artifacts
from storage.files.artifacts import Artifact, ArtifactStatus, PublishedVia
from storage.work.sessions import Session

LARGEST_PREVIEW = 10_000_000
SIGNED = (
    "This link is signed for the bucket, and ends sooner if the service's keys do. It can't be called back: "
    "New link leaves earlier ones working, and Revoke ends them all by deleting the file for good. "
    "Copies already downloaded stay."
)


@presents(ArtifactChanged)
def artifact_changed(event: ArtifactChanged, entry: Entry, context: ThreadContext) -> Iterator[Shown]:
    artifact, is_first = artifacts.find(context.tx, event.artifact_id), event.change == "published"
    if not (artifact and is_first):
        change = "its link moved to the service's new address" if event.change == "moved" else event.change
        yield detail(f"{event.name}: {change}", page=f"/artifacts/{event.artifact_id}")
    if not artifact:
        return
    key = f"artifact/{artifact.id}"
    if is_first:
        context.view.spoke_at = entry.seq
    # With no card to edit, this would be a new message in a thread that went quiet weeks ago.
    if is_first or event.change == "relinked" or outbox.find(context.tx, key):
        card = _card(artifact, context.tx.now, is_first=is_first)
        yield Shown(card, key, owed_to=context.waiting_person if is_first else None)


@presents(OutputSaved)
def output_saved(event: OutputSaved, _entry: Entry, context: ThreadContext) -> Iterator[Shown]:
    if not event.blob:
        context.view.caveats.append(
            f"{event.name} is past the limit for attachments. It stays in the output folder, "
            "from where !publish can share it."
        )
        return
    yield detail(f"Saved {event.name}", page=f"/artifacts/{event.blob}")
    yield Shown(Message([File(event.name.replace("/", "-"), blob=event.blob)]), where=Where.CHAT)


def screenshot(shot: Shot, entry: Entry) -> File:
    # Under one key, so that a result doesn't repeat what its run's card showed.
    return File(f"{shot.name}.png", blob=shot.blob, key=f"shot/{entry.run_id}/{shot.blob}")


def list_entry(artifact: Artifact, now: float, elsewhere: Session | None) -> list[Part]:
    """Listed away from its own session, it only points there."""
    heading = Bold(_heading(artifact))
    if elsewhere:
        home = Link(elsewhere.link, "thread") if elsewhere.link else elsewhere.id
        return [Rows([heading]), SmallPrint([[_facts(artifact, now), " · ", home]])]
    return [
        Rows([heading, *_links(artifact, now)]),
        SmallPrint([_facts(artifact, now)]),
        _buttons(artifact, now),
    ]


def _card(artifact: Artifact, now: float, *, is_first: bool) -> Message:
    heading, link = _heading(artifact), artifact.live_link(now)
    parts: list[Part] = []
    if is_first and artifact.reach == PublishedVia.THREAD:
        parts.append(File(artifact.name, blob=artifact.id))
    parts.append(Rows([Bold(heading), *_links(artifact, now)]))
    # If an edit is refused for its preview, what is sent instead is too short for a signed URL.
    may_preview = artifact.size <= LARGEST_PREVIEW and (is_first or artifact.reach == PublishedVia.SERVICE)
    if link and may_preview and is_picture(artifact.name):
        parts.append(Picture(link, heading))
    parts.append(SmallPrint([_facts(artifact, now)]))
    if link and artifact.reach == PublishedVia.BUCKET:
        parts.append(SmallPrint([SIGNED]))
    return Message([*parts, _buttons(artifact, now)], summary=short(heading))


def _heading(artifact: Artifact) -> str:
    name = one_line(artifact.name, 150)
    return f"{one_line(artifact.title, 200)} ({name})" if artifact.title else name


def _links(artifact: Artifact, now: float) -> list[Line]:
    if not (link := artifact.live_link(now)):
        return []
    if artifact.reach == PublishedVia.BUCKET:
        return [Link(link, "Download", is_exact=True)]
    as_zip = Link(f"{link.rstrip('/')}?download", "Download as a zip", is_exact=True)
    return [Link(link, is_exact=True), *[as_zip] * artifact.is_site]


def _facts(artifact: Artifact, now: float) -> Line:
    return [size_in_words(artifact.size), " · ", _state(artifact, now)]


def _state(artifact: Artifact, now: float) -> Line:
    expiry, revoked = Time(artifact.expires_at), f"Revoked by {short(artifact.revoked_by or '', 30)}"
    if artifact.reach == PublishedVia.THREAD:
        return f"Attached to the thread. It has no link, because {NO_ADDRESS}."
    if artifact.revoked_by and artifact.reach == PublishedVia.BUCKET:
        if artifact.status == ArtifactStatus.DELETED:
            return f"{revoked}. The file is deleted, so its links no longer work."
        return f"{revoked}. Its links work until the bucket has deleted the file, which is under way."
    if not artifact.is_kept(now):
        return ["Expired ", expiry, ". Publish it again for a new link."]
    if artifact.revoked_by:
        return [f"{revoked}: the link no longer works. The file is kept until ", expiry, "."]
    if not artifact.link_expires_at:
        return ["Private, kept until ", expiry]
    if not artifact.live_link(now):
        return ["Its link has expired, and New link makes another. The file is kept until ", expiry, "."]
    state: Line = ["Anyone with the link can open it. It expires ", Time(artifact.link_expires_at), "."]
    outlives_link = artifact.expires_at - artifact.link_expires_at > 60
    return [state, " The file is kept until ", expiry, "."] if outlives_link else state


def _buttons(artifact: Artifact, now: float) -> Buttons:
    if not artifact.is_kept(now) or artifact.reach == PublishedVia.THREAD:
        return Buttons([])
    if not artifact.reach:
        attach = Button(
            "Attach here",
            Press.ATTACH_ARTIFACT,
            artifact.id,
            page=f"/artifacts/{artifact.id}",
            page_label="Open",
        )
        return Buttons(
            [attach, Button("Publish", Press.PUBLISH_ARTIFACT, artifact.id, typed=f"!publish {artifact.id}")]
        )
    revoke = [Button("Revoke", Press.REVOKE_LINK, artifact.id, "danger")] if artifact.link else []
    return Buttons([Button("New link", Press.NEW_LINK, artifact.id), *revoke])
