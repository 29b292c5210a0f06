"""The part of Block Kit that the stand-in knows, with Slack's size limits."""

from .shapes import array, boolean, integer, one_of, record, string, tagged

ID = string(255)


def _plain_text(most):
    return record({"text": string(most)}, emoji=boolean)


def _mrkdwn(most):
    return record({"text": string(most)}, verbatim=boolean)


def plain(most):
    return tagged(plain_text=_plain_text(most))


def text(most):
    return tagged(plain_text=_plain_text(most), mrkdwn=_mrkdwn(most))


def _block(required=None, /, **optional):
    return record(required, block_id=ID, **optional)


STYLE = one_of("primary", "danger")
CONFIRM = record(
    {"title": plain(100), "text": text(300), "confirm": plain(30), "deny": plain(30)}, style=STYLE
)
OPTION = record({"text": plain(75), "value": string(150)}, description=plain(75))
CHECKBOX = record({"text": text(75), "value": string(150)}, description=text(75))
PICTURE = {"image_url": string(3000), "alt_text": string(2000)}

BUTTON = record(
    {"text": plain(75)},
    action_id=ID,
    value=string(2000),
    url=string(3000),
    style=STYLE,
    confirm=CONFIRM,
    accessibility_label=string(75),
)
CHOICES = {
    "static_select": record(
        {"options": array(OPTION, 100)},
        action_id=ID,
        placeholder=plain(150),
        initial_option=OPTION,
        confirm=CONFIRM,
        focus_on_load=boolean,
    ),
    "checkboxes": record(
        {"options": array(CHECKBOX, 10)},
        action_id=ID,
        initial_options=array(CHECKBOX, 10),
        confirm=CONFIRM,
        focus_on_load=boolean,
    ),
}
TEXT_INPUT = record(
    action_id=ID,
    placeholder=plain(150),
    initial_value=string(3000, least=0),
    multiline=boolean,
    min_length=integer(0, 3000),
    max_length=integer(1, 3000),
    focus_on_load=boolean,
)

LEAF_STYLE = record(bold=boolean, italic=boolean, strike=boolean, code=boolean)
LEAVES = array(
    tagged(
        text=record({"text": string()}, style=LEAF_STYLE),
        link=record({"url": string()}, text=string(), unsafe=boolean, style=LEAF_STYLE),
        user=record({"user_id": ID}, style=LEAF_STYLE),
        usergroup=record({"usergroup_id": ID}, style=LEAF_STYLE),
        channel=record({"channel_id": ID}, style=LEAF_STYLE),
        broadcast=record({"range": one_of("here", "channel", "everyone")}),
        emoji=record({"name": string()}, unicode=string()),
    )
)
RICH_SECTION = record({"elements": LEAVES})
RICH_PART = tagged(
    rich_text_section=RICH_SECTION,
    rich_text_preformatted=record({"elements": LEAVES}, border=integer(0, 1), language=string()),
    rich_text_quote=record({"elements": LEAVES}, border=integer(0, 1)),
    rich_text_list=record(
        {"style": one_of("bullet", "ordered"), "elements": array(tagged(rich_text_section=RICH_SECTION))},
        indent=integer(0, 8),
        offset=integer(0, 10_000),
        border=integer(0, 1),
    ),
)
CONTEXT_ITEM = tagged(plain_text=_plain_text(3000), mrkdwn=_mrkdwn(3000), image=record(PICTURE))

EVERYWHERE = {
    "section": _block(
        text=text(3000),
        fields=array(text(2000), 10),
        accessory=tagged(button=BUTTON, image=record(PICTURE), **CHOICES),
        expand=boolean,
    ),
    "header": _block({"text": plain(150)}),
    "context": _block({"elements": array(CONTEXT_ITEM, 10)}),
    "actions": _block({"elements": array(tagged(button=BUTTON, **CHOICES), 25)}),
    "divider": _block(),
    "image": _block(PICTURE, title=plain(2000)),
    "rich_text": _block({"elements": array(RICH_PART)}),
    "input": _block(
        {"label": plain(2000), "element": tagged(plain_text_input=TEXT_INPUT, **CHOICES)},
        hint=plain(2000),
        optional=boolean,
        dispatch_action=boolean,
    ),
}
MESSAGE_BLOCKS = array(tagged(markdown=_block({"text": string()}), **EVERYWHERE), 50, least=0)

VIEW_BLOCKS = array(tagged(**EVERYWHERE), 100, least=0)
VIEW_IDS = {"private_metadata": string(3000, least=0), "callback_id": string(255, least=0), "external_id": ID}
HOME = tagged(home=record({"blocks": VIEW_BLOCKS}, **VIEW_IDS))
MODAL = tagged(
    modal=record(
        {"title": plain(24), "blocks": VIEW_BLOCKS},
        submit=plain(24),
        close=plain(24),
        clear_on_close=boolean,
        notify_on_close=boolean,
        **VIEW_IDS,
    )
)
