"""Finds the test that was running when a check reached a limit.

A test in an endless loop prints nothing, and most runners name a test only once it has ended. So just before
the kill, the runner's process is asked for its stack. Failing that, its command line and its output must do.
"""

import asyncio
import ctypes
import os
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from urllib.parse import unquote

from core.checks.parsers.cases import LONGEST_NAME, is_own, is_script
from core.checks.parsers.lines import first, lines
from core.checks.parsers.summaries import read_summary, streams
from core.errors import WorkspaceError
from core.sandbox.processes import Process, Stop
from core.text import headline
from core.workspace.workspace import Workspace

ANSWER_SECONDS = 5
# It may still be growing.
ANSWER_SECONDS_AT_MEMORY_LIMIT = 1
STANDSTILL_SECONDS = 1
LONGEST_THREAD_NAME = 15
MOST_READ = 1_000_000
_NODE_STACK = (
    "exec process.pid === {pid} && 'STACK' + encodeURIComponent((Error.stackTraceLimit = 200, Error().stack)"
    ".split('\\n').filter(line => !/node_modules|node:/.test(line)).slice(-30).join('\\n').slice(-3000))"
)
_TESTLIKE = re.compile(r"(?i:test|spec)")
# The last of these that a runner printed. It has begun, has begun a file, or has finished.
_PROGRESS = (
    (r"^(\S+\.py::\S+(?:\[.*\])?) (?!.*\b(?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b)", "{}"),
    (r"^\w+ \(([\w.]+)\)(?:\n.*)? \.\.\. $", "{}"),
    (r"^=== (?:RUN|CONT) +(\S+)", "{}"),
    (r"^test (.+) \.\.\. $", "{}"),
    (r"^(\S+\.py) [.sxXFE]*$", "a test in {}"),
    (r"^ *(?:not )?ok \d+ (?:- )?(.*?)(?: # (?:SKIP|TODO).*)?$", "the test after {}"),
    (r"^(?:PASS|FAIL) (?:\./)?(\S+\.\w+)|^ [✓❯] (\S+\.\w+) \(\d+ tests?", "a test after those of {}"),
    (
        r"^ *(?:[✓✔✖×]|\(pass\)|\(fail\)) (?!\S+ \(\d+ tests?)(.+?)(?: [(\[]?[\d.]+ ?ms[)\]]?)?$",
        "the test after {}",
    ),
)


@dataclass(frozen=True)
class Alive:
    """One of the command's processes."""

    pid: int
    own_pid: int
    """As it knows itself, in the sandbox."""
    ancestors: tuple[int, ...]
    program: str
    argv: Sequence[str]
    handled: int
    """The signals that it catches, as a mask."""
    ticks: int
    threads: Sequence[str]
    """The names of all but the first."""

    def catches(self, number: int) -> bool:
        return bool(self.handled >> (number - 1) & 1)


@dataclass(frozen=True)
class Frame:
    function: str
    place: str


@dataclass
class RunningTest:
    trial: Workspace
    _alive: list[Alive] = field(default_factory=list)
    _node_stack: str = ""

    async def ask(self, process: Process) -> None:
        """For `Workspace.run`, just before the kill."""
        seconds = ANSWER_SECONDS_AT_MEMORY_LIMIT if process.stop is Stop.MEMORY else ANSWER_SECONDS
        self._alive = await asyncio.to_thread(lambda: list(_processes_below(process.pid)))
        pythons = [each for each in self._alive if re.match("python|pypy", each.program)]
        go_tests = [each for each in self._alive if each.program.endswith(".test")]
        # Pytest and Go print every stack on SIGABRT, and then end without writing any report.
        if aborting := _innermost([each for each in pythons + go_tests if each.catches(signal.SIGABRT)]):
            _send(signal.SIGABRT, [each for each in aborting if each not in go_tests])
            await asyncio.gather(*(_abort_go(each) for each in aborting if each in go_tests))
            await process.wait_for_exit(seconds)
        # Node's debugger listens on a port, so only where the network is the trial's own.
        elif (node := self._busiest_node(pythons)) and self.trial.is_confined:
            await self._ask_node(node, seconds)
        elif pythons:
            _send(signal.SIGINT, pythons)
            await process.wait_for_exit(seconds)

    def describe(self, output: str, last_words: str, clean: Callable[[str], str]) -> str:
        """Completes "It was running …". Empty if nothing tells."""
        said = _plain(clean(last_words[:MOST_READ]))
        stacks = [*_python_stacks(said), *_go_stacks(said), _node_frames(clean(self._node_stack))]
        printed = _plain(output[-MOST_READ:])
        found = (
            next(filter(None, map(_test_in, stacks)), "")
            or clean(self._rust_test(printed) or self._node_file())
            or _from_progress(printed)
            or next((f"the code at {stack[-1].place}" for stack in stacks if stack), "")
        )
        return headline(found, LONGEST_NAME)

    def _busiest_node(self, rivals: Sequence[Alive]) -> Alive | None:
        nodes = [each for each in self._alive if each.program in ("node", "nodejs")]
        busiest = max(_innermost([*nodes, *rivals]), key=lambda each: each.ticks, default=None)
        return busiest if busiest in nodes and busiest and busiest.catches(signal.SIGUSR1) else None

    async def _ask_node(self, node: Alive, seconds: float) -> None:
        _send(signal.SIGUSR1, [node])
        # Again and again, because its client drops what it is told before it has connected.
        asking = f"while printf '%s\\n' {quote(_NODE_STACK.format(pid=node.own_pid))}; do sleep 0.1; done"
        command = f"{asking} | NODE_OPTIONS= node inspect 127.0.0.1:9229 | grep -m 1 STACK"
        with suppress(WorkspaceError):
            answer = await self.trial.run(command, seconds)
            self._node_stack = unquote(first(r"STACK(\S+)['\"]", answer.output))

    def _node_file(self) -> str:
        """Node's runner starts a process for each file."""
        runners = {each.pid for each in self._alive if "--test" in each.argv}
        files = [
            each for each in self._alive if runners & set(each.ancestors[-1:]) and is_script(each.argv[-1])
        ]
        return f"a test in {max(files, key=lambda each: each.ticks).argv[-1]}" if files else ""

    def _rust_test(self, printed: str) -> str:
        """A test's thread has its name, which Linux cuts short. After a minute Cargo names it in full."""
        binaries = [each for each in self._alive if re.search(r"-[0-9a-f]{16}$", each.program)]
        threads = [name for each in binaries for name in each.threads]
        slow = [found[1] for found in lines(r"^test (.+) has been running for over", printed)]
        if named := [name for name in slow if name[:LONGEST_THREAD_NAME] in threads]:
            return named[-1]
        if not threads:
            return ""
        return (
            threads[0]
            if len(threads[0]) < LONGEST_THREAD_NAME
            else f"the test whose name starts with {threads[0]}"
        )


def _processes_below(root: int) -> Iterator[Alive]:
    """None, where there is no /proc."""
    found: list[tuple[int, tuple[int, ...]]] = [(root, ())]
    for pid, ancestors in found:
        folder = Path(f"/proc/{pid}")
        with suppress(OSError, ValueError, IndexError):
            tasks = sorted((folder / "task").iterdir(), key=lambda task: int(task.name))
            children = (int(child) for task in tasks for child in _read(task / "children").split())
            found += [(child, (*ancestors, pid)) for child in children]
            status = _read(folder / "status")
            yield Alive(
                pid=pid,
                own_pid=int(first(r"^NSpid:.*?(\d+)$", status) or pid),
                ancestors=ancestors,
                program=(folder / "exe").readlink().name,
                argv=_read(folder / "cmdline").rstrip("\0").split("\0"),
                handled=int(first(r"^SigCgt:\s*(\w+)", status), 16),
                ticks=_ticks(folder),
                threads=[_read(task / "comm").strip() for task in tasks if task.name != str(pid)],
            )


def _read(path: Path) -> str:
    """A thread may end at any moment."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _innermost(processes: Sequence[Alive]) -> list[Alive]:
    """The workers. Whatever started them must live to pass on what they say."""
    parents = {pid for each in processes for pid in each.ancestors}
    return [each for each in processes if each.pid not in parents]


def _send(number: int, processes: Sequence[Alive]) -> None:
    for each in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(each.pid, number)


async def _abort_go(test: Alive) -> None:
    """Go has no stack for a goroutine that another thread is running, so its own must get the signal.

    Goroutines move between threads all the time, so the process stands still while that one is found.
    """
    _send(signal.SIGSTOP, [test])
    try:
        thread = await asyncio.to_thread(_computing_thread, test.pid)
        # Python has no call for a thread of another process, and nor has every C library.
        tgkill = getattr(ctypes.CDLL(None), "tgkill", None)
        if not (thread and tgkill and tgkill(test.pid, thread, signal.SIGABRT) == 0):
            _send(signal.SIGABRT, [test])
    finally:
        _send(signal.SIGCONT, [test])


def _computing_thread(pid: int) -> int | None:
    """Of a process that was told to stop: the busiest thread that is in no system call."""
    deadline = time.monotonic() + STANDSTILL_SECONDS
    while True:
        calls = {task: _read(task / "syscall") for task in Path(f"/proc/{pid}/task").glob("*")}
        # A thread stops only when it next gets a processor.
        if "running\n" not in calls.values() or time.monotonic() > deadline:
            break
        time.sleep(0.005)
    computing = [task for task, call in calls.items() if call.startswith(("-1 ", "running"))]
    return int(max(computing, key=_ticks).name) if computing else None


def _ticks(folder: Path) -> int:
    return sum(map(int, _read(folder / "stat").rpartition(")")[2].split()[11:13]))


def _plain(output: str) -> str:
    return "".join(text for _, text in streams(output) if text.strip())


def _python_stacks(text: str) -> Iterator[list[Frame]]:
    """Like every stack here: the project's own frames, the outermost first."""
    for stack in re.split(r"(?=\(most recent call (?:first|last)\):)", text):
        frames = [
            Frame(found[3], f"{found[1]}:{found[2]}")
            for found in lines(r'^ +File "(?!<)(.+)", line (\d+),? in (\S+)', stack)
            if is_own(found[1])
        ]
        yield frames[::-1] if stack.startswith("(most recent call first") else frames


def _go_stacks(text: str) -> Iterator[list[Frame]]:
    goroutines = re.split(r"(?m)^goroutine \d+ ", text)[1:]
    # The busy ones first, and none that only waits for its turn.
    for stack in sorted(goroutines, key=lambda stack: "[runn" not in stack.partition("\n")[0]):
        calls = lines(r"^\S+?\.((?:Test|Fuzz|Example)\w*)?[^/\n]*\n\t(\S+\.go:\d+)", stack)
        if "testing.(*T).Parallel" not in stack and "testing.(*M).Run" not in stack:
            own = [each for each in calls if is_own(each[2]) and not each[0].startswith("created by")]
            yield [Frame(each[1] or "", each[2]) for each in reversed(own)]


def _node_frames(stack: str) -> list[Frame]:
    places = [found[1] for found in lines(r"^ +at (?:async )?(?:.*? \()?(?!<)(.+\.\w+:\d+):\d+\)?$", stack)]
    return [Frame("", place) for place in reversed(places) if is_own(place)]


def _test_in(stack: Sequence[Frame]) -> str:
    named = [each for each in stack if re.match("test|Test|Fuzz|Example", each.function)]
    # JavaScript's tests are functions without a name.
    if not (tests := named or [each for each in stack if not each.function and _TESTLIKE.search(each.place)]):
        return ""
    test = f"{tests[0].function} ({tests[0].place})" if named else f"the test at {tests[0].place}"
    return test if stack[-1] == tests[0] else f"{test}, and was at {stack[-1].place}"


def _from_progress(printed: str) -> str:
    marks = [(found, words) for pattern, words in _PROGRESS for found in lines(pattern, printed)[-1:]]
    if not marks:
        return ""
    found, words = max(marks, key=lambda mark: mark[0].start())
    # The runner had finished, and something else kept the command from ending.
    if read_summary(printed[found.start() :]):
        return ""
    return words.format(found[found.lastindex or 0])
