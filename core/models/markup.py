"""Takes out of a reply's text the reasoning and the chat template's tokens that a server let through.

A tag in code, in a quotation or in the middle of a sentence about it is part of the answer, and stays.
"""

import re

from core.models.text_calls.forms import blank_calls

_NAMES = "think|seed:think|mm:think"
_PREAMBLE = re.compile(r"(?s)\A(?:\s*+<(thinking|thought|reasoning)>.*?(?:</\1>|\Z))+")
"""Anywhere else, these are as likely to be elements of the answer's own XML."""
_OPENS = re.compile(
    rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel>thought"
)
_CLOSES = re.compile(
    rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
)
# The harmony format of gpt-oss. A message that is addressed `to=` a tool is a call, and matches neither.
_HEADER = r"(?:<\|start\|>\s*assistant\s*)?<\|channel\|>\s*"
_ANALYSIS = re.compile(
    rf"(?s){_HEADER}analysis\s*<\|message\|>.*?(?:<\|end\|>|(?=<\|start\|>|<\|channel\|>)|\Z)"
)
_FINAL = re.compile(rf"{_HEADER}final\s*(?:<\|constrain\|>\s*\w+\s*)?<\|message\|>")
_BARE_ANALYSIS = re.compile(r"(?s)\A\s*analysis\w.*?assistantfinal")
"""The same, from a server that drops the tokens but not the words between them."""
_WRAPPERS = re.compile(
    rf"{_HEADER}commentary\s*<\|message\|>|<\|end\|>(?=\s*<\|(?:start|channel)\|>)"
    r"|\A\s*(?:<\|im_start\|>assistant|<start_of_turn>model|<\|assistant\|>)"
    r"|<\|(?:(?:begin|end)_of_(?:box|solution)|(?:START|END)_RESPONSE)\|>"
)
_END_OF_TURN = re.compile(
    r"<\|(?:im_end|im_start|endoftext|end_of_text|eot_id|eom_id|eot|end|return|user|observation"
    r"|END_OF_TURN_TOKEN)\|>|<end_of_turn>|<turn\|>|<｜end▁of▁sentence｜>"
)
_ANY_TOKEN = re.compile(r"<[|｜][A-Za-z][\w▁]{2,40}[|｜]>")
FENCE = r"^[ \t]*+(?:(?:[-*+]|\d++[.)]) ++)?(?P<fence>`{3,}+|~{3,}+)[^`\n]*+$"
INLINE_CODE = r"(?<!`)(?P<ticks>`{1,3}+)(?!`).+?(?<!`)(?P=ticks)(?!`)"
_QUOTED = re.compile(
    rf"(?m){FENCE}(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)|^(?: {{4}}|\t| {{0,3}}>).*|{INLINE_CODE}"
    # As in "It writes <think>…</think> first."
    rf"|(?<=[\w,:|-] )<(?P<name>{_NAMES})>.{{0,80}}?</(?P=name)>(?!\w)"
)
# Chinese, Japanese, Korean and Thai put no space between a word and a tag.
_IN_A_SENTENCE = re.compile(
    r"(?:[\w,:>*|\u2013\u2014-] |[\"'“‘„«(*/\u3001\u300c\uff08\uff0c\uff1a]|(?=\w)[\u0e00-\ud7ff])\Z"
)
_NO_SENTENCE_GOES_ON = re.compile(r"[A-Za-z0-9]|\s*+\Z")


def without_markup(text: str) -> str:
    """Calls that are written as text stay."""
    plain = _PREAMBLE.sub("", _BARE_ANALYSIS.sub("", text))
    if final := _found(_FINAL, plain):
        plain = plain[final[0].end() :]
    plain = _without(_WRAPPERS, _without_reasoning(_without(_ANALYSIS, plain)))
    if ends := _found(_END_OF_TURN, plain):
        # Whatever follows is the model playing the next speaker.
        plain = plain[: ends[0].start()]
    if plain.rstrip().endswith("</s>") and "<s>" not in plain:
        plain = plain.rstrip().removesuffix("</s>")
    return text if plain == text else plain.strip()


def has_markup(text: str) -> bool:
    """Whether any of a template's tokens is left."""
    return bool(_found(_ANY_TOKEN, text))


def before_tokens(text: str) -> str:
    return text[: next((token.start() for token in _found(_ANY_TOKEN, text)), len(text))]


def has_bare_reasoning(text: str) -> bool:
    """Whether it closes reasoning that the template opened, at the end of the prompt."""
    closes = _found(_CLOSES, text)
    return bool(closes) and not _OPENS.search(text, 0, closes[0].start())


def is_in_bare_reasoning(unfinished: str, *, is_expected: bool) -> bool:
    if re.match(r"\s*analysis\w", unfinished):
        return "assistantfinal" not in unfinished
    return is_expected and not _found(_CLOSES, unfinished)


def _without_reasoning(text: str) -> str:
    if _OPENS.match(text.lstrip()) and (first := _CLOSES.search(text)):
        # Reasoning may leave a block of code open, which would hide its end.
        text = text[next(iter(_found(_CLOSES, text)), first).end() :]
    kept: list[str] = []
    start: int | None = 0
    for tag in sorted([*_found(_OPENS, text), *_found(_CLOSES, text)], key=re.Match.start):
        if tag.re is _CLOSES:
            # With no opening tag, the template had put that at the end of the prompt.
            kept, start = kept if start is None else [], tag.end()
        elif start is not None:
            kept.append(text[start : tag.start()])
            start = None
    return "".join(kept) + ("" if start is None else text[start:])


def _without(pattern: re.Pattern[str], text: str) -> str:
    starts = {each.start() for each in _found(pattern, text)}
    return pattern.sub(lambda each: "" if each.start() in starts else each[0], text) if starts else text


def _found(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The matches that are neither quoted, nor in a call's arguments, nor talked about."""
    if not (matches := list(pattern.finditer(text))):
        return []
    unquoted = _QUOTED.sub(lambda quoted: "\0" * len(quoted[0]), blank_calls(text))
    return [each for each in matches if unquoted[each.start()] != "\0" and not is_mention(each)]


def is_mention(tag: re.Match[str]) -> bool:
    """Whether it stands in a sentence. A template puts its tags before and after sentences."""
    text, (start, end) = tag.string, tag.span()
    if _IN_A_SENTENCE.search(text, max(start - 2, 0), start):
        ends_the_words = text[start - 1] != " " and text.startswith(("\n", "<"), end)
        return not (ends_the_words or _NO_SENTENCE_GOES_ON.match(text, end))
    return (
        text[start - 1 : start] in ("", "\n") and text.startswith(" ", end) and text[end : end + 2].islower()
    )
