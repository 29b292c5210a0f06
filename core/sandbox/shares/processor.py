"""A thread's share of the processor: the busier it is, the less each of its processes weighs.

Priorities need no privilege and no cgroup, and cost nothing while the machine is otherwise idle.
"""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from core.sandbox.limits import ResourceUsage

STEP = 1.25
"""Linux gives a task this many times less for each step of niceness."""
NICEST = 19


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def niceness(busy: int) -> int:
    """At which so many tasks together weigh about as much as one ordinary task on each core."""
    return int(math.log(max(1, busy / cores()), STEP))


def yield_to_others(commands: Sequence[ResourceUsage]) -> None:
    """For all commands of one thread. Each lasts for its command, which can't take it back."""
    busy = [task for command in commands for task in command.tasks if task.is_busy]
    if not (steps := niceness(len(busy))):
        return
    wanted = os.getpriority(os.PRIO_PROCESS, 0) + steps
    for command in commands:
        # Its idle tasks too, since they start the next busy ones.
        for task in command.tasks if any(each.is_busy for each in command.tasks) else ():
            with suppress(OSError):
                if task.niceness < min(wanted, NICEST):
                    os.setpriority(os.PRIO_PROCESS, task.id, min(wanted, NICEST))
                if wanted > NICEST:
                    os.sched_setscheduler(task.id, os.SCHED_IDLE, os.sched_param(0))
    _lighten_sessions({task.session: task.id for task in busy})


def _lighten_sessions(busy: dict[int, int]) -> None:
    """With autogroups, the kernel first shares among sessions, and niceness counts only within each.

    It lets a user change ten a second, so the rest follow at the next looks.
    """
    if steps := min(niceness(len(busy)), NICEST):
        for task in busy.values():
            with suppress(OSError, ValueError, IndexError):
                group = Path(f"/proc/{task}/autogroup")
                if int(group.read_text().split()[-1]) < steps:
                    group.write_text(str(steps))
