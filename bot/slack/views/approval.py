"""The parts of an approval card that show the step."""

from bot.slack.outbound.parcels import Block
from bot.slack.text.safety import mask, reveal, split_text
from bot.slack.views import blocks, wording
from bot.slack.views.blocks import Press
from core.policy.effects import Effect
from core.sessions.needs import Approval

MOST_LINES = 60
MOST_GRANTS = 4
UNCONFINED = ":warning: It will run unconfined: there is no sandbox, so it can do whatever the service can."


def whole(need: Approval) -> str:
    # A CRLF file's diff would show an escape on every line. In a command, a CR is worth seeing.
    preview = need.preview if need.intent.command else need.preview.replace("\r\n", "\n")
    return reveal(mask(preview))


def excerpt(need: Approval) -> str:
    start = "\n".join(whole(need).split("\n")[:MOST_LINES])
    return next(iter(split_text(start, blocks.CODE_LIMIT)), "")


def is_cut(need: Approval) -> bool:
    return excerpt(need).rstrip("\n") != whole(need).rstrip("\n")


def file_name(need: Approval) -> str:
    return {Effect.COMMAND: "command.txt", Effect.EDIT: "change.diff"}.get(need.intent.effect, "details.txt")


def body(need: Approval, *, is_pending: bool) -> list[Block]:
    title = "Run a command" if need.intent.command else blocks.one_line(need.title, 300)
    shown = [blocks.lines([[blocks.leaf(f"Approval needed: {title}" if is_pending else title, "bold")]])]
    if start := excerpt(need).rstrip("\n"):
        shown.append(blocks.code(start, "diff" if need.intent.effect is Effect.EDIT else None))
    if is_cut(need):
        sizes = f"{len(start):,} of {len(whole(need)):,} characters"
        shown.append(
            blocks.section(f":scissors: *Cut after {sizes}.* The whole is in {file_name(need)} above.")
        )
    if need.pictures:
        shown.append(
            blocks.context(
                "This is about the pictures just above. Don't approve without them."
                if is_pending
                else "The pictures are just above."
            )
        )
    if mask(need.preview) != need.preview:
        shown.append(blocks.context("Something that looks like a secret is masked here."))
    if need.unconfined and is_pending:
        shown.append(blocks.section(UNCONFINED))
    return shown


def controls(need: Approval, wait_id: str) -> list[Block]:
    buttons = [
        blocks.button("Approve", Press.APPROVE, wait_id, "primary"),
        blocks.button("Deny", Press.DENY, wait_id, "danger"),
        blocks.button("Deny with a reason", Press.EXPLAIN_DENIAL, wait_id),
    ]
    # A grant too long to spell out on the card is one that nobody should give unread.
    if (
        not need.grantable
        or len(need.grantable) > MOST_GRANTS
        or any(len(g.prefix or "") > 80 for g in need.grantable)
    ):
        return [blocks.actions(buttons)]
    buttons.insert(1, blocks.button("Approve for this thread", Press.GRANT, wait_id))
    scope = wording.listing([wording.covered(grant) for grant in need.grantable])
    return [blocks.actions(buttons), blocks.context(f"Approving for this thread also allows later {scope}.")]
