"""Blocks, attachments and files as HTML."""

from html import escape

from ..reading import attachment_texts, text_of_leaf
from .text import TextRenderer, code_block, link, plain

INLINE_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def tag(name, inner="", /, **attributes):
    """`inner` is HTML already; attributes are escaped here, and left out when None or False."""
    given = {key: value for key, value in attributes.items() if value is not None and value is not False}
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(given[key]))}"' for key in given)
    return f"<{name}{pairs}>" + ("" if name in ("input", "img", "hr") else f"{inner}</{name}>")


class Renderer:
    def __init__(self, slack):
        self._text = TextRenderer(slack)

    def message(self, message):
        body = self.blocks(message.blocks) if message.blocks else self._mrkdwn(message.text)
        return body + "".join([*map(self._attachment, message.attachments), *map(_file, message.files)])

    def blocks(self, blocks, errors=None):
        return "".join(self._framed(block, (errors or {}).get(block.get("block_id"))) for block in blocks)

    def _framed(self, block, error):
        inner = self._node(block) + (tag("p", escape(error), class_="error") if error else "")
        return tag("div", inner, class_=f"block {block['type']}", data_block=block.get("block_id"))

    def _mrkdwn(self, text):
        return tag("div", self._text.mrkdwn(text), class_="text")

    def _attachment(self, attachment):
        inner = "".join(map(self._mrkdwn, attachment_texts(attachment)))
        return tag("blockquote", inner + self.blocks(attachment.get("blocks", [])))

    def _all(self, nodes):
        return "".join(self._node(node) for node in nodes if node)

    def _node(self, node):
        match node["type"]:
            case "mrkdwn":
                return self._mrkdwn(node["text"])
            case "plain_text":
                return tag("div", plain(node["text"]), class_="text")
            case "markdown":
                return self._text.markdown(node["text"])
            case "section" | "header":
                fields = tag("div", self._all(node.get("fields", [])), class_="fields")
                return tag("div", self._all([node.get("text")]) + fields) + self._all([node.get("accessory")])
            case "context" | "actions" | "rich_text":
                return self._all(node["elements"])
            case "input":
                optional = tag("small", "(optional)") if node.get("optional") else ""
                label = tag("div", f"{plain(node['label']['text'])} {optional}", class_="label")
                return label + self._node(node["element"]) + tag("small", self._all([node.get("hint")]))
            case "divider":
                return tag("hr")
            case "image":
                return link(node["image_url"], escape(f"[image: {node['alt_text']}]"))
        return self._rich_text(node) if node["type"].startswith("rich_text_") else self._control(node)

    def _rich_text(self, node):
        if node["type"] == "rich_text_preformatted":
            return code_block("".join(map(text_of_leaf, node["elements"])), node.get("language"))
        if node["type"] == "rich_text_list":
            items = "".join(tag("li", self._node(item)) for item in node["elements"])
            return tag("ol" if node["style"] == "ordered" else "ul", items)
        name = "blockquote" if node["type"] == "rich_text_quote" else "div"
        return tag(name, self._text.leaves(node["elements"]), class_="text")

    def _control(self, node):
        confirm = node.get("confirm", {}).get("text", {}).get("text")
        common = {"data_action": node.get("action_id"), "data_confirm": confirm}
        hint = node.get("placeholder", {}).get("text")
        match node["type"]:
            case "button":
                return tag(
                    "button", plain(node["text"]["text"]), type="button", class_=node.get("style"), **common
                )
            case "static_select":
                return tag("select", _options(node, hint), **common)
            case "checkboxes":
                return tag(
                    "fieldset", "".join(self._checkbox(node, each) for each in node["options"]), **common
                )
            case "plain_text_input":
                value, common = node.get("initial_value", ""), common | {"placeholder": hint}
                if node.get("multiline"):
                    return tag("textarea", escape(value), rows=4, **common)
                return tag("input", type="text", value=value, **common)
        return ""

    def _checkbox(self, node, option):
        box = tag(
            "input", type="checkbox", value=option["value"], checked=option in node.get("initial_options", [])
        )
        return tag("label", box + self._node(option["text"]))


def _options(menu, hint):
    html = tag("option", escape(hint or "Select an item"), value="")
    for option in menu["options"]:
        chosen = option == menu.get("initial_option")
        html += tag("option", plain(option["text"]["text"]), value=option["value"], selected=chosen)
    return html


def _file(file):
    address = f"/page/files/{file.id}"
    caption = tag("b", escape(file.title or file.name)) + tag("small", f"{len(file.data):,} bytes")
    picture = tag("img", src=address, alt=file.name) if file.mimetype in INLINE_IMAGES else ""
    return tag("a", caption + picture, class_="file", href=address, target="_blank")
