"""The card of a drafted setup, and the setup that a project has accepted."""

from bot.slack.outbound.parcels import Block, Content
from bot.slack.text.safety import clip, length, mask, reveal, split_text
from bot.slack.views import blocks, wording
from bot.slack.views.blocks import Press
from core.environment.drafts import as_toml
from core.policy.actors import Actor
from core.sessions.events import SetupProved
from core.sessions.verbs.setups import WITHOUT_ADMINS
from storage.projects.setups import AcceptedSetup

MOST_ADMINS = 10
LONGEST_CAVEAT = 1000
# Slack refuses a message whose blocks are too long in all. This is its limit for Markdown.
LONGEST_CARD = 12_000
THE_REST = "Slack has no room for the rest. This thread's page in the console shows all of it."
ALSO_USED = "The trial also used these, which are no part of the draft:"
IN_PRIVATE = "An admin who can't see this conversation finds the card in the console."


def card(draft: SetupProved, project: str, session_id: str, *, is_private: bool, by: Actor | None) -> Content:
    heading, value = f"A setup for {project}", f"{session_id} {draft.draft_id}"
    facts = [f"Tests ran with it in a fresh checkout of {draft.commit[:10]}."]
    facts += [blocks.one_line(result, 200) for result in draft.results]
    facts += [f"⚠ {blocks.one_line(caveat, LONGEST_CAVEAT)}" for caveat in draft.caveats]
    shown = [blocks.lines([[blocks.leaf(heading, "bold")]]), *_whole(draft.toml)]
    if inherited := reveal(mask(draft.inherited)):
        room = max(LONGEST_CARD - length("".join([reveal(draft.toml), *facts])), LONGEST_CAVEAT)
        shown += [blocks.context(ALSO_USED), *_whole(clip(inherited, room))]
        shown += [blocks.context(THE_REST)] * (length(inherited) > room)
    buttons = [blocks.button("Open pull request", Press.PROPOSE_SETUP, value)]
    if by:
        standing = f":white_check_mark: Accepted by {wording.names([by])}. `!setup show` has what is in use."
    else:
        buttons.insert(0, blocks.button("Use this setup", Press.USE_SETUP, value, "primary"))
        standing = f"No thread uses it yet. {_who_accepts(draft, is_private=is_private)}"
    shown += [blocks.lines([blocks.leaf(fact)] for fact in facts), blocks.context(standing)]
    return Content(
        text=f"{heading}. {standing}",
        blocks=(*shown, blocks.actions(buttons)),
        plain="\n".join([heading, reveal(draft.toml), *[ALSO_USED, inherited] * bool(inherited), *facts]),
    )


def in_use(setup: AcceptedSetup) -> Content:
    heading = f"The setup of {setup.project}, accepted by {blocks.safe(setup.accepted_by, 100)}"
    note = (
        f"Since {wording.moment(setup.accepted_at)}. The config and the branch's own files win over it. "
        "`!setup` drafts another, and `!setup drop` removes it."
    )
    shown = (blocks.section(f"*{heading}*"), *_whole(as_toml(setup.draft)), blocks.context(note))
    return Content(text=heading, blocks=shown)


def _whole(toml: str) -> list[Block]:
    """Not masked: an admin accepts every character, and a draft holds none of the service's secrets."""
    return [
        blocks.code(piece.rstrip("\n"))
        for piece in split_text(reveal(toml), blocks.CODE_LIMIT)
        if piece.strip()
    ]


def _who_accepts(draft: SetupProved, *, is_private: bool) -> str:
    if not draft.admins:
        return WITHOUT_ADMINS
    admins = wording.listing([wording.mention(admin) for admin in draft.admins[:MOST_ADMINS]], "or")
    return f"An admin can accept it for the whole project: {admins}." + f" {IN_PRIVATE}" * is_private
