"""A change, taken apart into its code and its tests, so that each can be tried without the other."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from posixpath import basename, normpath, splitext

from core.checks.change.files import (
    COMMAND_FILES,
    LOADER_FILES,
    ChangedFile,
    FileKinds,
    SuiteEdit,
    read_kinds,
)
from core.checks.change.languages import DefinedTest, code_lines, definitions, language_of
from core.checks.change.mixed_files import Splitter, split_recipe, splitter_for
from core.checks.definitions import DOCUMENTS
from core.config.checks import Check
from core.git.snapshots import Store
from core.git.tree_editing import PLAIN_MODES, Blob, FileText, changed_blobs, edit_tree, read_texts

MOST_LEXED = 2_000_000
"""Characters of source in which comments are told from code, and as many again of tests."""
_TYPE_LINE = re.compile(r"(?:import|declare|(?:export )?(?:type|interface)) |[\s}>\])]")
_VERSION = re.compile(r"\d+(?:\.\d+)+[\w.+-]*")


@dataclass(frozen=True)
class SplitChange:
    store: Store
    tree: str
    files: Sequence[ChangedFile]
    kinds: FileKinds
    suite: Sequence[SuiteEdit]
    sources: Sequence[ChangedFile]
    """The project's own source files that exist now, and changed in more than comments and tests."""
    _trees: dict[frozenset[object], str] = field(default_factory=dict)

    async def with_old_tests(self, edits: Iterable[SuiteEdit]) -> str:
        """The tree that has the changed code, and these files' tests as they were."""
        files = {edit.file.path: edit.put_back for edit in edits if edit.put_back != edit.file.new}
        return await self._edited(files)

    async def with_old_code(self, kept: Collection[str]) -> str:
        """The tree that has the changed tests and the `kept` files, and all else as it was."""
        files: dict[str, Blob | FileText | None] = {file.path: file.old for file in self.files}
        files |= {edit.file.path: edit.alone for edit in self.suite}
        return await self._edited({path: files[path] for path in files if path not in kept})

    async def _edited(self, files: Mapping[str, Blob | FileText | None]) -> str:
        """Each is asked for when its trial is started ahead, and again when the answer is wanted."""
        if (key := frozenset(files.items())) not in self._trees:
            self._trees[key] = await edit_tree(self.store, self.tree, files)
        return self._trees[key]

    @cached_property
    def tests(self) -> dict[str, tuple[list[DefinedTest], list[DefinedTest]]]:
        """For each file's name, the tests that it had and those that it has."""
        found, room = {}, MOST_LEXED
        for edit in self.suite:
            if (room := room - len(edit.old) - len(edit.new)) < 0:
                break
            found[edit.file.name] = (
                definitions(edit.file.path, edit.old),
                definitions(edit.file.path, edit.new),
            )
        return found

    @cached_property
    def defined(self) -> dict[str, Counter[str]]:
        """For each file, how many more tests of each name it defines than it did. Negative for fewer."""
        found = {name: Counter(each.name for each in new) for name, (_, new) in self.tests.items()}
        for name, (old, _) in self.tests.items():
            found[name].subtract(each.name for each in old)
        return found

    def edited_tests(self, edits: Iterable[SuiteEdit]) -> list[tuple[str, str]]:
        """The file and name of each test that these had, and that no file has as it was."""
        bodies = {each.body for _, new in self.tests.values() for each in new}
        olds = ((edit.file.name, self.tests.get(edit.file.name, ([], []))[0]) for edit in edits)
        return [(name, each.name) for name, old in olds for each in old if each.body not in bodies]

    @cached_property
    def renamed_tests(self) -> set[str]:
        """By their new names."""
        gone = {
            each.body for old, _ in self.tests.values() for each in old if self.net_defined[each.name] < 0
        }
        return {each.name for _, new in self.tests.values() for each in new if each.body in gone}

    @cached_property
    def net_defined(self) -> Counter[str]:
        """In all files together, so a test that moved counts for nothing."""
        total = Counter[str]()
        for names in self.defined.values():
            total.update(names)
        return total

    @property
    def is_only_words(self) -> bool:
        """It changes comments and documents, and nothing else."""
        return not (self.sources or self.suite) and all(
            DOCUMENTS.match_file(file.path) or (file.new and self.kinds.is_source(file))
            for file in self.files
        )

    @cached_property
    def renamed(self) -> dict[str, str]:
        """From new names to old ones, for files that kept their content or their own name."""
        gone = [file for file in self.files if file.old and not file.new]
        origins = {key: file.name for file in gone if file.old for key in (basename(file.path), file.old.id)}
        added = ((file, file.new) for file in self.files if file.new and not file.old)
        found = {file.name: origins.get(blob.id) or origins.get(basename(file.path)) for file, blob in added}
        return {new: old for new, old in found.items() if old}


async def read_change(store: Store, before: str, tree: str, checks: Sequence[Check]) -> SplitChange:
    changed = await changed_blobs(store, before, tree)
    folders = {check.cwd for check in checks} if changed else ()
    settings = [
        normpath(f"{folder}/{name}") for folder in folders for name in (*COMMAND_FILES, *LOADER_FILES)
    ]
    # Code first, since there is a limit to what is read.
    paths = sorted(changed, key=lambda path: not (language_of(path) or splitter_for(path)))
    blobs = [blob.id for path in paths for blob in changed[path] if blob and blob.mode in PLAIN_MODES]
    texts = await read_texts(store, [*(f"{before}:{path}" for path in settings), *blobs])

    def take_apart() -> SplitChange:
        kinds = read_kinds(checks, {path: texts.get(f"{before}:{path}", "") for path in settings})
        files = [
            ChangedFile(
                path, old, new, texts.get(old.id) if old else None, texts.get(new.id) if new else None
            )
            for path, (old, new) in changed.items()
        ]
        recipe = _recipe_splitter(files, kinds)
        suite = _without_moves([edit for file in files if (edit := _suite_edit(file, kinds, recipe))])
        return SplitChange(store, tree, files, kinds, suite, _sources(files, suite, kinds))

    return await asyncio.to_thread(take_apart)


def _recipe_splitter(files: Sequence[ChangedFile], kinds: FileKinds) -> Splitter:
    came_or_went = [file for file in files if not (file.old and file.new)]
    sources = {splitext(basename(file.path))[0] for file in came_or_went if kinds.is_source(file)}
    tests = {splitext(basename(file.path))[0] for file in files if not file.old and kinds.is_test(file)}
    return lambda old, new: split_recipe(old, new, sources, tests - sources)


def _suite_edit(file: ChangedFile, kinds: FileKinds, recipe: Splitter) -> SuiteEdit | None:
    old, new, path = file.old_text, file.new_text, file.path
    whole = SuiteEdit(file, old or "", new or "", file.old, file.new, is_whole=True)
    if kinds.is_recipe(path):
        if old is None or new is None or not file.new:
            return whole
        restored = recipe(old, new).put_back
        edit = SuiteEdit(file, restored, new, FileText(file.new.mode, restored), file.new, is_whole=True)
        return edit if restored != new else None
    if kinds.is_test(file) or kinds.is_setting(path):
        return whole
    if not (splitter := splitter_for(path)):
        return None
    is_code = bool(language_of(path)) or path.endswith((".md", ".rst", ".txt"))
    try:
        if (file.old and old is None) or (file.new and new is None):
            raise ValueError("It is a link, or too large.")
        split = splitter(old or "", new or "")
        if is_code and split.old_tests == split.new_tests:
            return None
        mirrored = splitter(new or "", old or "")
    except (ValueError, TypeError, RecursionError):
        # Settings that can't be taken apart are put back whole.
        return None if is_code else whole
    if split.old_tests == split.new_tests:
        return None
    if not (file.old and file.new):
        # Tests inside code come and go with it.
        return (
            SuiteEdit(file, split.old_tests, split.new_tests, file.new, file.old, False) if is_code else whole
        )
    put_back = file.new if split.put_back == new else FileText(file.new.mode, split.put_back)
    alone = FileText(file.old.mode, mirrored.put_back)
    return SuiteEdit(file, split.old_tests, split.new_tests, put_back, alone, is_whole=False)


def _without_moves(suite: list[SuiteEdit]) -> list[SuiteEdit]:
    """Tests that went to a new file along with their code would not work, or run twice, where they were."""

    def lines(text: str) -> set[str]:
        return set(map(str.strip, text.splitlines()))

    moved = lines("\n".join(edit.new for edit in suite if edit.holds_code and not edit.file.old))
    return [
        replace(edit, put_back=edit.file.new)
        if edit.holds_code and set() < lines(edit.old) - lines(edit.new) <= moved
        else edit
        for edit in suite
    ]


def _sources(files: Sequence[ChangedFile], suite: Sequence[SuiteEdit], kinds: FileKinds) -> list[ChangedFile]:
    put_back = {
        edit.file.path: edit.put_back.content for edit in suite if isinstance(edit.put_back, FileText)
    }
    sources, room = [], MOST_LEXED
    for file in files:
        if not (file.new and file.new.mode in PLAIN_MODES and kinds.is_source(file)):
            continue
        old, new = file.old_text if file.old else "", put_back.get(file.path, file.new_text)
        if (
            old is None
            or new is None
            or (room := room - len(new)) < 0
            or _differs_in_code(file.path, old, new)
        ):
            sources.append(file)
    return sources


def _differs_in_code(path: str, old: str, new: str) -> bool:
    # TypeScript's types are gone before anything runs.
    if path.endswith(".ts") and all(_TYPE_LINE.match(line) for line in code_lines(path, new)):
        return False
    before, after = (map(_without_version, code_lines(path, text)) for text in (old, new))
    return any(one != other for one, other in zip_longest(before, after))


def _without_version(line: str) -> str:
    return (
        _VERSION.sub("", line) if re.match(r"(?i)(?:\w+ ){0,3}_*version_*(?::[^=]{1,20})? ?=", line) else line
    )
