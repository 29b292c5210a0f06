"""A published artifact's card, and an artifact's entry in a list."""

from datetime import UTC, datetime

from bot.slack.outbound.parcels import Block, Content
from bot.slack.views import blocks, wording
from bot.slack.views.blocks import Press
from core.artifacts.media import is_picture, size_in_words
from storage.files.artifacts import Artifact, ArtifactStatus, Reach

LARGEST_PREVIEW = 10_000_000
LONGEST_PREVIEW_URL = 3000
SIGNED = (
    "This link is signed for the bucket, and ends sooner if the service's keys do. It can't be called back: "
    "New link leaves earlier ones working, and Revoke ends them all by deleting the file for good. "
    "Copies already downloaded stay."
)


def card(artifact: Artifact, now: float, *, is_first: bool) -> Content:
    heading, is_live = _heading(artifact), bool(artifact.link) and artifact.is_kept(now)
    rows = [[blocks.leaf(heading, "bold")], *(_link_rows(artifact) if is_live else [])]
    # If Slack refuses an edit for its preview, what is sent instead is too short for a signed URL.
    has_preview = is_live and (is_first or artifact.reach == Reach.SERVICE)
    shown = [blocks.lines(rows), *(_preview(artifact) if has_preview else [])]
    shown.append(blocks.context(f"{size_in_words(artifact.size)} · {_state(artifact, now)}"))
    if is_live and artifact.reach == Reach.BUCKET:
        shown.append(blocks.context(SIGNED))
    if buttons := _buttons(artifact, now):
        shown.append(blocks.actions(buttons))
    # Slack refuses the blocks when it can't fetch the preview, and then this has to do.
    plain = f"{artifact.link}\n{heading}, {_plain_terms(artifact)}" if is_live else ""
    return Content(text=blocks.safe(heading), blocks=tuple(shown), plain=plain)


def entry(artifact: Artifact, now: float, thread_link: str | None) -> list[Block]:
    """With a `thread_link` it is listed away from its thread, and only points there."""
    facts = [size_in_words(artifact.size), _state(artifact, now)]
    rows = [[blocks.leaf(_heading(artifact), "bold")]]
    if thread_link:
        return [blocks.lines(rows), blocks.context(" · ".join([*facts, f"<{thread_link}|thread>"]))]
    shown = [blocks.lines(rows + _link_rows(artifact)), blocks.context(" · ".join(facts))]
    return [*shown, blocks.actions(buttons)] if (buttons := _buttons(artifact, now)) else shown


def _heading(artifact: Artifact) -> str:
    name = blocks.one_line(artifact.name, 150)
    return f"{blocks.one_line(artifact.title, 200)} ({name})" if artifact.title else name


def _link_rows(artifact: Artifact) -> list[list[Block]]:
    if not (link := artifact.link):
        return []
    if artifact.reach == Reach.BUCKET:
        return [[{"type": "link", "url": link, "text": "Download"}]]
    as_zip = {"type": "link", "url": f"{link.rstrip('/')}?download", "text": "Download as a zip"}
    return [[{"type": "link", "url": link}], *([[as_zip]] if artifact.is_site else [])]


def _preview(artifact: Artifact) -> list[Block]:
    fits = artifact.size <= LARGEST_PREVIEW and len(artifact.link or "") <= LONGEST_PREVIEW_URL
    if not (fits and is_picture(artifact.name)):
        return []
    return [{"type": "image", "image_url": artifact.link, "alt_text": _heading(artifact)}]


def _state(artifact: Artifact, now: float) -> str:
    expiry = wording.moment(artifact.expires_at)
    revoked = f"Revoked by {blocks.safe(artifact.revoked_by or '', 30)}"
    if artifact.reach == Reach.THREAD:
        return "Attached to the thread. It has no link, because this service has no public address."
    if artifact.revoked_by and artifact.reach == Reach.BUCKET:
        if artifact.status == ArtifactStatus.DELETED:
            return f"{revoked}. The file is deleted, so its links no longer work."
        return f"{revoked}. Its links work until the bucket has deleted the file, which is under way."
    if not artifact.is_kept(now):
        return f"Expired {expiry}. Publish it again for a new link."
    if artifact.revoked_by:
        return f"{revoked}: the link no longer works. The file is kept until {expiry}."
    if not artifact.link_expires_at:
        return f"Private, kept until {expiry}"
    state = f"Anyone with the link can open it. It expires {wording.moment(artifact.link_expires_at)}."
    outlives_link = artifact.expires_at - artifact.link_expires_at > 60
    return f"{state} The file is kept until {expiry}." if outlives_link else state


def _plain_terms(artifact: Artifact) -> str:
    expiry = datetime.fromtimestamp(artifact.link_expires_at or 0, UTC)
    terms = f"{size_in_words(artifact.size)}. The link expires {expiry:%d %b %H:%M} UTC."
    return f"{terms} {SIGNED}" if artifact.reach == Reach.BUCKET else terms


def _buttons(artifact: Artifact, now: float) -> list[Block]:
    if not artifact.is_kept(now) or artifact.reach == Reach.THREAD:
        return []
    if not artifact.reach:
        return [
            blocks.button("Attach here", Press.ATTACH_ARTIFACT, artifact.id),
            blocks.button("Publish", Press.PUBLISH_ARTIFACT, artifact.id),
        ]
    revoke = [blocks.button("Revoke", Press.REVOKE_LINK, artifact.id, "danger")] if artifact.link else []
    return [blocks.button("New link", Press.NEW_LINK, artifact.id), *revoke]
