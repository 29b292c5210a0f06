"""What a person reads in blocks."""

import re

from markdown_it import MarkdownIt

MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)")


def decode(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def nodes(value):
    """Every object inside `value`, in reading order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from nodes(child)


def controls(blocks, kind):
    return [(block, node) for block in blocks for node in nodes(block) if node.get("type") == kind]


def text_of_blocks(blocks):
    return "\n".join(filter(None, map(_text_of, blocks)))


def text_of_attachment(attachment):
    parts = [decode(text) for text in attachment_texts(attachment)]
    return "\n".join(filter(None, [*parts, text_of_blocks(attachment.get("blocks", []))]))


def attachment_texts(attachment):
    texts = [attachment.get(key) for key in ("pretext", "title", "text", "footer")]
    texts += [field.get(key) for field in attachment.get("fields", []) for key in ("title", "value")]
    return [text for text in texts if text]


def _text_of(node):
    match node["type"]:
        case "mrkdwn" | "plain_text":
            return decode(node["text"])
        case "markdown":
            return _decode_outside_code(node["text"])
        case "section" | "header" | "input":
            parts = [node.get("text"), *node.get("fields", []), node.get("label"), node.get("hint")]
            return text_of_blocks(filter(None, parts))
        case "context" | "rich_text" | "rich_text_list":
            return text_of_blocks(node["elements"])
        case "rich_text_section" | "rich_text_preformatted" | "rich_text_quote":
            return "".join(map(text_of_leaf, node["elements"]))
    return node.get("alt_text", "")


def text_of_leaf(leaf):
    match leaf["type"]:
        case "user":
            return f"<@{leaf['user_id']}>"
        case "channel":
            return f"<#{leaf['channel_id']}>"
        case "usergroup":
            return f"<!subteam^{leaf['usergroup_id']}>"
        case "broadcast":
            return f"<!{leaf['range']}>"
        case "emoji":
            return f":{leaf['name']}:"
    return leaf.get("text") or leaf.get("url", "")


def _decode_outside_code(markdown):
    """Inside Markdown code an entity shows as it was written."""
    fences = [token.map for token in MARKDOWN.parse(markdown) if token.type in ("fence", "code_block")]
    code = {number for start, end in fences for number in range(start, end)}
    lines = markdown.split("\n")
    return "\n".join(line if number in code else _decode_line(line) for number, line in enumerate(lines))


def _decode_line(line):
    pattern = rf"{CODE_SPAN.pattern}|(?P<entity>&(?:lt|gt|amp);)"
    return re.sub(pattern, lambda found: decode(found[0]) if found["entity"] else found[0], line)
