"""The card of a wait, which is an approval, a question or a spent budget, and the project picker."""

from collections.abc import Callable, Iterator, Sequence

from bot.chat.message import (
    Abridged,
    Bold,
    Button,
    Buttons,
    Checkboxes,
    Code,
    CodeBlock,
    Emoji,
    File,
    Line,
    Mention,
    Message,
    PageLink,
    Part,
    Press,
    Rows,
    SmallPrint,
    Text,
    Time,
    say,
)
from bot.chat.present import deciders, wording
from bot.chat.present.artifacts import screenshot
from bot.chat.present.presenter import (
    PendingCard,
    Shown,
    ThreadContext,
    Where,
    detail,
    news,
    presents,
)
from bot.chat.text import LONGEST_INLINE_CODE, length, one_line, reveal, short, split_text
from core.policy.effects import Effect
from core.screen.masking import mask
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.needs import Approval, MoreBudget, Need, Question
from storage.work.waits import WaitStatus

MOST_LINES = 60
MOST_GRANTS = 4
MOST_REASONS = 3
MOST_PROJECT_BUTTONS = 25
# A chat shows only about this much of a button's label.
READABLE_LABEL = 30
OWN_WORDS = "Or in your own words"
UNCONFINED = " It will run unconfined: there is no sandbox, so it can do whatever the service can."


def card_key(wait_id: str) -> str:
    return f"card/{wait_id}"


@presents(events.WaitOpened)
def opened(event: events.WaitOpened, entry: Entry, context: ThreadContext) -> Iterator[Shown]:
    card = PendingCard(opened=event, number=entry.seq, is_direct=context.is_direct)
    card.within_reach = deciders.within_reach(event.requesters, context)
    context.view.cards[event.wait_id], context.view.spoke_at = card, entry.seq
    if isinstance(need := event.need, Approval):
        files = [screenshot(shot, entry) for shot in need.pictures]
        files += [File(_file_name(need), whole(need))] if _is_cut(need) else []
        yield Shown(Message(files), f"{card_key(event.wait_id)}/files", Where.CHAT)
    yield Shown(pending(card, context.is_group), card_key(event.wait_id), owed_to=context.waiting_person)


@presents(events.VoteCast)
def voted(event: events.VoteCast, _entry: Entry, context: ThreadContext) -> Shown | None:
    if not (card := context.view.cards.pop(event.wait_id, None)):
        return None
    # Moved to the end: a grant follows its vote, and names no wait.
    context.view.cards[event.wait_id] = card
    card.voters.append(event.actor)
    return Shown(pending(card, context.is_group), card_key(event.wait_id), owed_to=context.waiting_person)


@presents(events.GrantChanged)
def grant_changed(event: events.GrantChanged, _entry: Entry, context: ThreadContext) -> Shown:
    covered, who = wording.covered(event.grant), wording.names([event.actor])
    if event.change == "widened":
        return news(f"{who} allowed {covered} in all of {context.session.project}.")
    if event.change == "given" and context.view.cards:
        next(reversed(context.view.cards.values())).granted.append(event.grant)
    return detail(f"Grant {event.change} by {who}: {covered}")


@presents(events.WaitReminded)
def reminded(event: events.WaitReminded, _entry: Entry, context: ThreadContext) -> Shown | None:
    if not (card := context.view.cards.get(event.wait_id)):
        return None
    waiting = f" Still waiting: {short(subject(card.opened.need), 200)} "
    who = deciders.who_decides(card, context.is_group, card.voters)
    reminder = say(Emoji.BELL, waiting, who, " Expires ", Time(card.opened.expires_at), ".")
    return Shown(reminder, f"{card_key(event.wait_id)}/reminder", Where.CHAT)


@presents(events.WaitSettled)
def decided(event: events.WaitSettled, _entry: Entry, context: ThreadContext) -> Shown | None:
    card = context.view.cards.pop(event.wait_id, None)
    return Shown(settled(card, event), card_key(event.wait_id)) if card else None


@presents(events.DecisionRefused)
def decision_refused(event: events.DecisionRefused, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(f"{event.actor.name} tried to decide, but may not", "warn")


def pending(card: PendingCard, is_group: Callable[[str], bool]) -> Message:
    opened, need = card.opened, card.opened.need
    notes = [who := deciders.who_decides(card, is_group)]
    if card.is_direct and deciders.needs_others(opened, is_group):
        alone = " Nobody else can see this direct message. Stop, and ask in a channel that they are in."
        notes.append([Emoji.WARNING, alone])
    if card.voters:
        notes.append(deciders.approved_so_far(card))
    notes.append(["Expires ", Time(opened.expires_at), "."])
    headline = f"Approval needed: {subject(need)}" if isinstance(need, Approval) else subject(need)
    return Message(
        [*_asker(card), *_body(opened, is_pending=True), _with_reasons(need, notes), *_controls(card)],
        summary=[short(headline, 200), " ", who],
        tone="warn",
    )


def settled(card: PendingCard, event: events.WaitSettled) -> Message:
    need, outcome = card.opened.need, _outcome(card, event, short(event.note, 300))
    return Message(
        [
            *_asker(card),
            *_body(card.opened, is_pending=False),
            Abridged([SmallPrint([outcome])], [SmallPrint([_outcome(card, event, mask(event.note))])]),
        ],
        summary=[short(subject(need), 200), " ", outcome],
        tone="good" if event.outcome in (WaitStatus.APPROVED, WaitStatus.ANSWERED) else "warn",
        is_folded=True,
    )


def subject(need: Need) -> str:
    match need:
        case Approval():
            return f"{one_line(need.title, 150)}."
        case Question():
            return one_line(need.text, 150)
        case MoreBudget():
            return f"This run reached {need.limit}."


def whole(need: Approval) -> str:
    # A CRLF file's diff would show an escape on every line. In a command, a CR is worth seeing.
    preview = need.preview if need.intent.command else need.preview.replace("\r\n", "\n")
    return reveal(mask(preview))


def picker(person: str, projects: Sequence[str], inbox_key: str) -> Message:
    question: Line = [Mention(person), ", which project is this for? Your request waits until you pick one."]
    buttons = [
        Button(name, Press.PICK_PROJECT, f"{name} {inbox_key}", typed="")
        for name in projects[:MOST_PROJECT_BUTTONS]
    ]
    hint: Line = [
        "Next time, begin with ",
        Code("project=NAME"),
        ", or set a default with ",
        Code("!use"),
        ".",
    ]
    if len(projects) > len(buttons):
        hint = f"For the other {len(projects) - len(buttons)}, reply with the project's name."
    return Message([Text(question), Buttons(buttons), SmallPrint([hint])], summary=question)


def picked(project: str) -> Message:
    return say(f"This thread is for {project}.")


def _with_reasons(need: Need, notes: list[Line]) -> Part:
    if not isinstance(need, Approval):
        return SmallPrint(notes)
    reasons = [mask(each.reason) for each in need.demands]
    first = [short(each, 120) for each in reasons[:MOST_REASONS]]
    first += [f"{len(reasons) - MOST_REASONS} more"] * (len(reasons) > MOST_REASONS)
    brief, full = (
        SmallPrint([f"Asked because {wording.in_words(each)}.", *notes]) for each in (first, reasons)
    )
    return Abridged([brief], [full])


def _asker(card: PendingCard) -> list[Part]:
    if project := card.opened.project:
        return [Text(Bold(f"In {project}"))]
    if not (name := card.opened.subagent) or isinstance(card.opened.need, MoreBudget):
        return []
    linked = PageLink(f"/sessions/{card.subagent_id}", name) if card.subagent_id else name
    return [SmallPrint([["From the sub-agent ", linked]])]


def _body(opened: events.WaitOpened, *, is_pending: bool) -> list[Part]:
    match need := opened.need:
        case Approval():
            # The card has the project above its title.
            unsigned = need.title.removeprefix(f"{opened.project}: ") if opened.project else need.title
            need = need.model_copy(update={"title": unsigned})
            return _approval(need, opened.wait_id, is_pending=is_pending)
        case Question():
            options = _numbered(need) if _has_long_options(need) else []
            return [Rows([Bold(mask(need.text)), *map(mask, options)])]
        case MoreBudget():
            used = f" It has used {wording.spent(need.spent).replace(' · ', ', ')}."
            next_move = " Its work is saved. Continue allows one more run budget." * is_pending
            return [Text([Bold(short(subject(need))), used, next_move])]


def _approval(need: Approval, wait_id: str, *, is_pending: bool) -> list[Part]:
    title = "Run a command" if need.intent.command else one_line(need.title, 300)
    start = _excerpt(need)
    parts: list[Part] = [Rows([Bold(f"Approval needed: {title}" if is_pending else title)])]
    parts.append(CodeBlock(start, "diff" if need.intent.effect is Effect.EDIT else None))
    if _is_cut(need):
        cut: Line = [
            Emoji.SCISSORS,
            " ",
            Bold(f"Cut after {len(start):,} of {len(whole(need)):,} characters."),
        ]
        in_file = Text([cut, f" The whole is in {_file_name(need)} above."])
        link = PageLink(f"/waits/{wait_id}", "Read all of it")
        parts.append(Abridged([in_file], [Text([cut, " ", link, " before you decide" * is_pending, "."])]))
    if need.pictures:
        about = "This is about the pictures just above. Don't approve without them."
        pointer = SmallPrint([about if is_pending else "The pictures are just above."])
        parts.append(
            Abridged([pointer], [File(f"{shot.name}.png", blob=shot.blob) for shot in need.pictures])
        )
    if mask(need.preview) != need.preview:
        parts.append(SmallPrint(["Something that looks like a secret is masked here."]))
    if need.unconfined and is_pending:
        parts.append(Text([Emoji.WARNING, UNCONFINED]))
    return parts


def _excerpt(need: Approval) -> str:
    start = "\n".join(whole(need).split("\n")[:MOST_LINES])
    return next(iter(split_text(start, LONGEST_INLINE_CODE)), "").rstrip("\n")


def _is_cut(need: Approval) -> bool:
    return _excerpt(need) != whole(need).rstrip("\n")


def _file_name(need: Approval) -> str:
    return {Effect.COMMAND: "command.txt", Effect.EDIT: "change.diff"}.get(need.intent.effect, "details.txt")


def _controls(card: PendingCard) -> list[Part]:
    wait_id, approve = card.opened.wait_id, f"!approve {card.number}"
    match need := card.opened.need:
        case Question():
            return _answers(need, wait_id)
        case MoreBudget():
            return [Buttons([Button("Continue", Press.CONTINUE, wait_id, "primary", approve)])]
    buttons = [
        Button("Approve", Press.APPROVE, wait_id, "primary", approve),
        Button("Deny", Press.DENY, wait_id, "danger", f"!deny {card.number}", asks="Reason for denying"),
        Button("Deny with a reason", Press.EXPLAIN_DENIAL, wait_id),
    ]
    # A grant too long to spell out on the card is one that nobody should give unread.
    if not 0 < len(need.grantable) <= MOST_GRANTS or any(len(g.prefix or "") > 80 for g in need.grantable):
        return [Buttons(buttons)]
    buttons.insert(1, Button("Approve for this thread", Press.GRANT, wait_id))
    scope = wording.in_words([wording.covered(grant) for grant in need.grantable])
    return [Buttons(buttons), SmallPrint([f"Approving for this thread also allows later {scope}."])]


def _answers(need: Question, wait_id: str) -> list[Part]:
    labels = [one_line(each) for each in (_numbered(need) if _has_long_options(need) else need.options)]
    if labels and need.multiple:
        send = Button("Send", Press.ANSWER, wait_id, "primary", asks="Anything to add")
        return [Checkboxes(labels), Buttons([send])]
    options = [Button(label, Press.ANSWER, f"{wait_id} {at}", typed="") for at, label in enumerate(labels)]
    in_words = Button("Answer", Press.ANSWER, wait_id, "primary", asks=OWN_WORDS if labels else "Your answer")
    return [Buttons(options), Abridged([], [Buttons([in_words])])]


def _numbered(need: Question) -> list[str]:
    return [f"{number}. {option}" for number, option in enumerate(need.options, 1)]


def _has_long_options(need: Question) -> bool:
    return any(length(option) > READABLE_LABEL for option in need.options)


def _outcome(card: PendingCard, event: events.WaitSettled, note: str) -> Line:
    who, tick = wording.names(event.by), Emoji.WHITE_CHECK_MARK
    match event.outcome:
        case WaitStatus.APPROVED if isinstance(card.opened.need, MoreBudget):
            return [tick, f" Continued by {who}."]
        case WaitStatus.APPROVED if card.granted:
            scope = wording.in_words([wording.covered(grant) for grant in card.granted[:MOST_GRANTS]])
            return [tick, f" Approved by {who} for this thread: {scope} won't ask again."]
        case WaitStatus.APPROVED:
            return [tick, f" Approved by {who}."]
        case WaitStatus.ANSWERED:
            return [tick, f" {who} answered: {note}"]
        case WaitStatus.DENIED:
            return [Emoji.NO_ENTRY_SIGN, f" Denied by {who}{f': {note}' if note else '.'}"]
        case WaitStatus.EXPIRED:
            return [Emoji.HOURGLASS, " Expired before anyone decided."]
        case _:
            return [Emoji.LEFTWARDS_ARROW_WITH_HOOK, f" Withdrawn: {who} {note}."]
