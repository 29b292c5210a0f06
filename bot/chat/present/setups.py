"""The card of a drafted setup, and the setup that a project has accepted."""

from collections.abc import Iterator

from bot.chat.message import (
    Abridged,
    Bold,
    Button,
    Buttons,
    Code,
    CodeBlock,
    Emoji,
    Line,
    Mention,
    Message,
    Part,
    Press,
    Rows,
    SmallPrint,
    Text,
    Time,
)
from bot.chat.present import wording
from bot.chat.present.presenter import Shown, ThreadContext, Where, detail, news, presents
from bot.chat.text import clip, length, one_line, reveal, short
from core.environment.drafts import as_toml
from core.policy.actors import Actor
from core.screen.masking import mask
from core.sessions.events import SetupAccepted, SetupDropped, SetupProved
from core.sessions.log import Entry
from core.sessions.verbs import setups
from storage.projects.setups import AcceptedSetup

MOST_ADMINS = 10
LONGEST_CAVEAT = 1000
# A chat refuses a message that is too long in all.
LONGEST_CARD = 12_000
THE_REST = "There is no room here for the rest. This thread's page in the console shows all of it."
ALSO_USED = "The trial also used these, which are no part of the draft:"
IN_PRIVATE = " An admin who can't see this conversation finds the card in the console."


@presents(SetupProved)
def proved(event: SetupProved, _entry: Entry, context: ThreadContext) -> Shown:
    """In a chat only the run's last draft gets a card, under its answer."""
    session, context.view.unposted_draft = context.session, event.draft_id
    message = card(event, session.project, session.id, is_private=session.private, by=None)
    return Shown(message, f"setup/{event.draft_id}", Where.CONSOLE)


@presents(SetupAccepted)
def accepted(event: SetupAccepted, _entry: Entry, context: ThreadContext) -> Iterator[Shown]:
    yield detail(f"{event.actor.name} accepted a setup for the whole project", "good")
    yield shown_card(context, event.draft_id, event.actor)


@presents(SetupDropped)
def dropped(event: SetupDropped, _entry: Entry, context: ThreadContext) -> Shown:
    who = wording.names([event.actor])
    return news(f"{who} dropped the accepted setup of {context.session.project}.", tone="warn")


def shown_card(context: ThreadContext, draft_id: str, by: Actor | None = None) -> Shown:
    session = context.session
    if context.view.unposted_draft == draft_id:
        context.view.unposted_draft = None
    draft = setups.proved(context.tx, session.id, draft_id)
    message = card(draft, session.project, session.id, is_private=session.private, by=by)
    return Shown(message, f"setup/{draft_id}", owed_to=None if by else context.waiting_person)


def card(draft: SetupProved, project: str, session_id: str, *, is_private: bool, by: Actor | None) -> Message:
    heading, value = f"A setup for {project}", f"{session_id} {draft.draft_id}"
    facts = [f"Tests ran with it in a fresh checkout of {draft.commit[:10]}."]
    facts += [one_line(result, 200) for result in draft.results]
    facts += [f"⚠ {one_line(caveat, LONGEST_CAVEAT)}" for caveat in draft.caveats]
    # Not masked: an admin accepts every character, and a draft holds none of the service's secrets.
    parts: list[Part] = [Rows([Bold(heading)]), CodeBlock(reveal(draft.toml).rstrip("\n"), is_exact=True)]
    if inherited := reveal(mask(draft.inherited)).rstrip("\n"):
        room = max(LONGEST_CARD - length("".join([reveal(draft.toml), *facts])), LONGEST_CAVEAT)
        cut: list[Part] = [
            CodeBlock(clip(inherited, room)),
            SmallPrint([THE_REST * (length(inherited) > room)]),
        ]
        parts += [SmallPrint([ALSO_USED]), Abridged(cut, [CodeBlock(inherited)])]
    buttons = [Button("Open pull request", Press.PROPOSE_SETUP, value)]
    state: Line
    if by:
        accepted_by = f" Accepted by {wording.names([by])}. "
        state = [Emoji.WHITE_CHECK_MARK, accepted_by, Code("!setup show"), " has what is in use."]
    else:
        buttons.insert(0, Button("Use this setup", Press.USE_SETUP, value, "primary"))
        state = ["No thread uses it yet. ", _who_accepts(draft, is_private=is_private)]
    return Message(
        [*parts, Rows(facts), SmallPrint([state]), Buttons(buttons)], summary=[f"{heading}. ", state]
    )


def in_use(setup: AcceptedSetup) -> Message:
    heading = f"The setup of {setup.project}, accepted by {short(setup.accepted_by, 100)}"
    since: Line = ["Since ", Time(setup.accepted_at), ". The config and the branch's own files win over it. "]
    moves: Line = [Code("!setup"), " drafts another, and ", Code("!setup drop"), " removes it."]
    toml = CodeBlock(reveal(as_toml(setup.draft)).rstrip("\n"), is_exact=True)
    return Message([Text(Bold(heading)), toml, SmallPrint([[since, moves]])], summary=heading)


def _who_accepts(draft: SetupProved, *, is_private: bool) -> Line:
    if not draft.admins:
        return setups.WITHOUT_ADMINS
    admins = wording.listing([Mention(admin) for admin in draft.admins[:MOST_ADMINS]], "or")
    return ["An admin can accept it for the whole project: ", admins, ".", IN_PRIVATE * is_private]
