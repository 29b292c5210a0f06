"""The buttons on an artifact's card and in a list of artifacts."""

from bot.slack.buttons.button import Pressing
from bot.slack.commands.command import order
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, Upload
from bot.slack.views import blocks
from storage.chat import threads
from storage.database import Transaction
from storage.ids import new_id


def new_link(tx: Transaction, pressing: Pressing) -> Content:
    pressing.verbs.publications.relink(tx, pressing.subject, pressing.actor)
    return blocks.notice("The new link is on the artifact's card.")


def revoke(tx: Transaction, pressing: Pressing) -> Content:
    pressing.verbs.publications.revoke(tx, pressing.subject, pressing.actor)
    return blocks.notice("Revoked. The artifact's card shows where that stands.")


def publish(tx: Transaction, pressing: Pressing) -> Content | None:
    artifact = pressing.verbs.publications.require_kept(tx, pressing.subject, pressing.actor)
    return order(tx, pressing.verbs, artifact.session_id, pressing.actor, "publish", {"path": artifact.id})


def attach(tx: Transaction, pressing: Pressing) -> None:
    """Always to the artifact's own thread, wherever the button was."""
    artifact = pressing.verbs.publications.require_kept(tx, pressing.subject, pressing.actor)
    thread, name = threads.get(tx, artifact.session_id), artifact.name.replace("/", "-")
    upload = Upload(channel=thread.channel, thread_ts=thread.ts, name=name, blob=artifact.id)
    parcels.put(tx, new_id("attachment"), upload)
