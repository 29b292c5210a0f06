"""Runs Pygments, as a program of its own: some of its patterns take minutes on awkward input.

It reads a JSON list of `[file name, text, lines wanted]`, and prints a JSON line for each as it is done.
That has a list for each line of the text, of `[start, stop, style]`. It imports nothing of ours.
"""

import json
import signal
import sys
from contextlib import suppress
from functools import cache

from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Literal, Name, Number, Operator, String, _TokenType

SECONDS_FOR_A_FILE = 1.5
_STYLES = {
    "comment": (Comment,),
    "keyword": (Keyword, Operator.Word, Comment.Preproc),
    "string": (String, Comment.PreprocFile),
    "constant": (Number, Literal.Date, Keyword.Constant, Keyword.Type, Name.Builtin, Name.Constant),
    "title": (Name.Function, Name.Class, Name.Decorator, Name.Exception, Generic.Heading, Generic.Subheading),
    "label": (Name.Tag, Name.Attribute),
}
_STYLE_OF = {kind: style for style, kinds in _STYLES.items() for kind in kinds}
Spans = list[tuple[int, int, str]]


@cache
def _style(kind: _TokenType) -> str:
    return _STYLE_OF.get(kind) or (_style(kind.parent) if kind.parent else "")


def _lex(name: str, text: str, wanted: int, lines: list[Spans]) -> None:
    if not (lexer := find_lexer_class_for_filename(name)):
        return
    line: Spans = []
    at = column = 0
    for _, kind, value in lexer().get_tokens_unprocessed(text):
        # A few lexers drop or add text, and their colours would be in the wrong places.
        if len(lines) >= wanted or not text.startswith(value, at):
            return
        at, style = at + len(value), _style(kind)
        for number, piece in enumerate(value.split("\n")):
            if number:
                lines.append(line)
                line, column = [], 0
            start, column = column, column + len(piece)
            if style and piece:
                if line and line[-1][1:] == (start, style):
                    start = line.pop()[0]
                line.append((start, column, style))


def _give_up(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    signal.signal(signal.SIGVTALRM, _give_up)
    for name, text, wanted in json.load(sys.stdin):
        lines: list[Spans] = []
        # Whatever goes wrong, the lines so far keep their colours.
        with suppress(Exception):
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_FOR_A_FILE)
            _lex(name, text, wanted, lines)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        print(json.dumps(lines[:wanted], separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
