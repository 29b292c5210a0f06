"""`grants`: lists, revokes and widens what has been approved for good."""

from bot.slack.buttons.button import Pressing
from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Block, Content
from bot.slack.views import blocks, wording
from bot.slack.views.blocks import Press
from core.errors import Refused
from core.policy.actors import Actor
from core.sessions.governance import Governance, grant_of
from core.sessions.verbs import grants as verbs
from storage.database import Transaction
from storage.work import grants
from storage.work.grants import StoredGrant

MOST_LISTED = 20


def press(tx: Transaction, pressing: Pressing) -> Content:
    return _change(tx, pressing.verbs.governance, pressing.actor, pressing.click.press, int(pressing.subject))


def _change(tx: Transaction, governance: Governance, actor: Actor, how: Press, grant_id: int) -> Content:
    if not (stored := grants.find(tx, grant_id)):
        raise Refused("That grant has already been revoked.")
    if how is Press.WIDEN:
        verbs.widen(tx, stored, actor)
        return Content(text=f"From now on {wording.covered(grant_of(stored))} won't ask in {stored.project}.")
    verbs.revoke(tx, governance, stored, actor)
    return Content(text=f"Revoked: {wording.covered(grant_of(stored))} will ask again.")


def _run(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content:
    governance, session = invocation.verbs.governance, invocation.session(tx)
    projects = [session.project] if session else invocation.place.usable_projects()
    # Only what is listed here can be changed from here: another thread's grants may be private.
    listed = [
        stored for name in projects for stored in governance.grants(tx, name, session.id if session else None)
    ]
    if arguments:
        if (grant_id := int(arguments[1].removeprefix("#"))) not in [stored.id for stored in listed]:
            raise Refused(f"There is no grant {grant_id} here. {invocation.prefix}grants lists them.")
        return _change(tx, governance, invocation.actor, Press(arguments[0]), grant_id)
    if not listed:
        return blocks.notice("There are no grants here. “Approve for this thread” on a card makes one.")
    shown = [block for stored in listed[-MOST_LISTED:] for block in _describe(stored, invocation.actor)]
    if len(listed) > MOST_LISTED:
        shown.append(blocks.context(f"{len(listed) - MOST_LISTED} older ones show as these are revoked."))
    return Content(text=wording.count(len(listed), "grant"), blocks=tuple(shown))


def _describe(stored: StoredGrant, reader: Actor) -> list[Block]:
    scope = f"all of {stored.project}" if stored.project_wide else "this thread"
    giver = wording.names([Actor.model_validate(stored.granted_by)])
    buttons = [blocks.button("Revoke", Press.REVOKE, str(stored.id), "danger")]
    if reader.admin and not stored.project_wide:
        buttons.append(blocks.button("Allow in the whole project", Press.WIDEN, str(stored.id)))
    text = f"*Grant {stored.id}:* {wording.covered(grant_of(stored))}, in {scope}, from {giver}"
    return [blocks.section(text), blocks.actions(buttons)]


GRANTS = Command(
    "grants",
    "List what no longer asks, and revoke it. An admin can widen a grant to the project.",
    _run,
    usage="[revoke N | widen N]",
    takes=r"((revoke|widen) #?[0-9]{1,9})?",
)
