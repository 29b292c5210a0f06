"""The `write` tool: makes a file, or replaces one that the session has seen, in that file's own form."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence

from core.git.diffs import changed_ranges
from core.policy.effects import Effect
from core.text import some_of
from core.tools.files.file_edits import (
    Original,
    change,
    current_content,
    kept_note,
    locate_writable,
    original_of,
)
from core.tools.files.indentation import Conversion, Indentation
from core.tools.files.seen import recall, runs
from core.tools.files.text_file import (
    NAME_IT,
    EncodingName,
    TextFile,
    encoding_named,
    joined,
    lines_of,
    recalled_note,
)
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError

MOST_NAMED_RANGES = 5

Changes = Sequence[tuple[range, range]]


class WriteArguments(Arguments):
    path: str
    content: str
    encoding: EncodingName | None = None


async def _prepare(arguments: WriteArguments, context: ToolContext) -> Action:
    located = await locate_writable(context, arguments.path)
    place = located.place
    if arguments.path.endswith("/"):
        raise ToolError("That path names a folder. Write a file in it, and the folder is made too.")
    before = await current_content(context, place)
    if before is not None and not await asyncio.to_thread(recall, context.seen, place.name, before):
        reason = "has changed since you read it" if place.name in context.seen else "already exists"
        raise ToolError(f"{place.name} {reason}. Read it before you replace it, or use edit.")
    original = await original_of(context, place, before, arguments.encoding)
    file, content = original.file, arguments.content
    if file.problem:
        raise ToolError(
            f"{file.problem}, so writing it would damage it. {NAME_IT}, and read it again; or use edit."
        )
    if file.encoding.bom and not file.text.startswith("\ufeff"):
        content = content.removeprefix("\ufeff")
    text, kept = await _rewritten(original, content) if file.text else (_as_declared(original, content), [])
    done = f"{'Created' if before is None else 'Replaced'} {place.name} ({len(file.encode(text)):,} bytes"
    done += f"{_form(original, text != content and not file.text)}).{kept_note(kept)}"
    if before and (named := encoding_named(arguments.encoding or "")) and named.codec != file.encoding.codec:
        done += f" It stays in {file.encoding.codec}, as its BOM says. To convert it, use iconv."
    lines = range(len(TextFile(place.name, text, file.encoding).lines))
    done += recalled_note(file, bool(original.named) and not arguments.encoding)
    return located.noted(await change(context, "Write", original, text, lines, done))


def _form(original: Original, has_declared_ends: bool) -> str:
    encoding = original.file.encoding
    facts = [encoding.codec] * (encoding.codec != "utf-8") + ["with a BOM"] * bool(encoding.bom)
    facts += ["with the line ends that the repository names for it"] * has_declared_ends
    return "".join(f", {fact}" for fact in facts)


def _as_declared(original: Original, content: str) -> str:
    """A carriage return shows that the model chose its line ends."""
    return content if "\r" in content else content.replace("\n", original.conventions.line_end or "\n")


async def _rewritten(original: Original, content: str) -> tuple[str, list[str]]:
    """The new text, and what it keeps of the old although `content` differs."""
    file = original.file
    plain = file.line_end.sub("\n", content)
    sent, kept = lines_of(plain), []
    _refuse_line_numbers(file, sent)
    # Lines joined by LF, with none after the last, look like one line fewer if the last is empty.
    is_one_short = _newlines_at_end(plain) == _newlines_at_end(file.plain) - 1
    if file.lines[-1] == "" and is_one_short and (plain or len(file.lines) == 1):
        sent.append("")
        kept.append("empty last line")
    indentation = Indentation(file.name, file.lines)
    swap = await asyncio.to_thread(indentation.swap_in_rewrite, sent)
    changes = await changed_ranges(*await asyncio.to_thread(_comparable, file.lines, sent, swap))
    _refuse_dropping_unseen(original, changes)
    lines = await asyncio.to_thread(_indented, indentation, sent, changes, swap)
    kept += ["kind of indentation"] * (lines != sent)
    has_final = file.plain.endswith("\n")
    result = "\n".join(lines) + "\n" * (has_final and bool(lines))
    if plain and plain.endswith("\n") != has_final:
        kept.append("final newline" if has_final else "lack of a final newline")
    sent_ends = file.line_end.findall(content)
    usual = file.ends or file.line_end.findall(_as_declared(original, content))
    ends = (await asyncio.to_thread(_line_ends, usual, changes, len(file.lines)))[: result.count("\n")]
    kept += ["line ends"] * any(ours != theirs for ours, theirs in zip(ends, sent_ends, strict=False))
    return await asyncio.to_thread(joined, result, ends), kept


def _newlines_at_end(text: str) -> int:
    return len(text) - len(text.rstrip("\n"))


def _refuse_line_numbers(file: TextFile, sent: Sequence[str]) -> None:
    def is_numbered(lines: Sequence[str]) -> bool:
        return bool(lines) and all(re.match(r"\d+\t", line) for line in lines)

    if is_numbered(sent) and sent[0] == f"1\t{file.lines[0]}" and not is_numbered(file.lines):
        raise ToolError(
            "Each line starts with read's line number, which is no part of the file. Leave those out."
        )


def _comparable(old: list[str], sent: list[str], swap: Conversion | None) -> tuple[list[str], list[str]]:
    return ([swap.apply(line) for line in old], [swap.apply(line) for line in sent]) if swap else (old, sent)


def _refuse_dropping_unseen(original: Original, changes: Changes) -> None:
    if unseen := [index for old, _ in changes for index in old if index not in original.shown]:
        ranges = [str(first) if first == last else f"{first}-{last}" for first, last in runs(unseen)]
        raise ToolError(
            f"That would drop or change what you were never shown of {original.file.name}: "
            f"{'line' if len(unseen) == 1 else 'lines'} {some_of(ranges, MOST_NAMED_RANGES)}. "
            "Use edit, or read the rest first. A line that read cuts or redacts never counts as shown; "
            "to start such a file afresh, delete it with a command."
        )


def _indented(
    indentation: Indentation, sent: list[str], changes: Changes, swap: Conversion | None
) -> list[str]:
    old, lines, position = indentation.lines, list[str](), 0
    for gone, new in changes:
        lines += [*old[position : gone.start], *sent[new.start : new.stop]]
        position = gone.stop
    lines += old[position:]
    quoted = indentation.quoted(sent)
    for gone, new in changes:
        added = [index for index in new if not quoted[index]]
        near, texts = range(gone.start - 1, gone.stop + 1), [sent[index] for index in added]
        if conversion := indentation.conversion(near, texts, sent[new.start : new.stop]):
            indentation.convert(lines, added, swap if swap and swap.to is conversion.to else conversion)
        if swap:
            # The unchanged lines on either side show what the model's copy has done to this part.
            quoting = indentation.quoting_of(
                (at for at in (near[0], near[-1]) if 0 <= at < len(old)), swap.to
            )
            indentation.convert(lines, (index for index in new if quoted[index] in quoting), swap)
    return lines


def _line_ends(known: Sequence[str], changes: Changes, total: int) -> list[str]:
    """A line keeps its own. A new one gets that of the line that it replaces, or else of the one above."""
    usual = Counter(known).most_common(1)[0][0] if known else "\n"
    old, ends, position = [*known[:total], *[usual] * (total + 1)], list[str](), 0
    for gone, new in changes:
        ends += old[position : gone.start]
        ends += (old[max(0, min(gone.start + step, gone.stop - 1))] for step in range(len(new)))
        position = gone.stop
    return ends + old[position:total]


WRITE = Tool(
    name="write",
    description=(
        "Create a file and its folders, or replace one that you have read. Prefer edit for changes. "
        "Scratch files go in $TMPDIR."
    ),
    arguments=WriteArguments,
    effect=Effect.EDIT,
    prepare=_prepare,
)
