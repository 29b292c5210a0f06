"""Shows in the thread what was said to the agent from outside Slack."""

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, Upload
from bot.slack.tellers.narration import Narration
from bot.slack.text.safety import clip, mask
from bot.slack.views import blocks
from core.policy.actors import ActorKind
from core.sessions.events import MessageReceived
from core.sessions.log import Entry

WHOLE = "message.txt"
PREVIEW_LENGTH = 200


def tell(narration: Narration, entry: Entry) -> None:
    message = entry.event
    if not isinstance(message, MessageReceived) or message.origin or message.is_from_button:
        return
    # A schedule's or a hook's request is in its thread's first line.
    if message.actor.standing is ActorKind.AUTOMATION:
        return
    key, whole = narration.key_of(entry), mask(message.text)
    byline, text = (
        f"{blocks.one_line(message.actor.name)} wrote, outside Slack:",
        clip(whole, blocks.CODE_LIMIT),
    )
    shown = [blocks.lines([[blocks.leaf(byline, "bold")], [blocks.leaf(text)]])]
    if text != whole:
        parcels.put(narration.tx, f"{key}/whole", Upload(**narration.address, name=WHOLE, text=whole))
        shown.append(blocks.context(f"The whole is in {WHOLE} above."))
    plain = f"{byline}\n{text}"
    narration.post(key, Content(text=blocks.safe(plain, PREVIEW_LENGTH), blocks=tuple(shown), plain=plain))
