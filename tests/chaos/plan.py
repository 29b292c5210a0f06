"""What people will ask for and what will go wrong, all drawn from the seed."""

from dataclasses import dataclass, field
from enum import StrEnum

MODEL_FAULTS = (429, 500, 503, "cut", "drop", "error")
SCHEDULED_ONE_IN, CAREFUL_ONE_IN = 10, 3


@dataclass(frozen=True)
class Size:
    sessions: int = 100
    kills: int = 50
    most_steps: int = 4
    lease: str | None = None
    """None for the default, which is the one that must give a takeover in 30 seconds."""
    patience: float = 300
    """The seconds without a new step, after the last blow, at which what is left counts as stuck."""


class Kind(StrEnum):
    COMMAND = "command"
    OUTPUT = "command that leaves an output file"
    BACKGROUND = "background process"
    PUBLISH = "publish"


class Blow(StrEnum):
    KILL = "kill -9"
    KILL_AT_START = "kill -9 during start-up"
    DEATH = "kill -9, with no restart until the takeover"
    FREEZE = "node frozen until the takeover"
    DATABASE = "database restart"


@dataclass
class Step:
    tag: str
    kind: Kind
    denied: bool = False
    seconds: float = 0
    model_faults: tuple = ()


@dataclass
class Request:
    tag: str
    steps: list[Step]

    @property
    def answer(self):
        return f"The answer to {self.tag}"


@dataclass
class Talk:
    """One session."""

    name: str
    requests: list[Request] = field(default_factory=list)
    is_careful: bool = False
    """Each command needs an approval."""
    is_scheduled: bool = False


def talks(random, size):
    found = [_talk(random, size, number) for number in range(size.sessions)]
    random.shuffle(found)
    return found


def blows(random, size, nodes):
    """Exactly `size.kills` of them are kills."""
    found = [Blow.KILL_AT_START] * (size.kills // 10) + [Blow.DEATH] * (size.kills // 15 * (nodes > 1))
    found += [Blow.KILL] * (size.kills - len(found))
    if nodes > 1:
        found += [Blow.FREEZE, Blow.DATABASE] * max(size.kills // 15, 1)
    random.shuffle(found)
    return found


def _talk(random, size, number):
    is_scheduled = number % SCHEDULED_ONE_IN == 0
    is_careful = not is_scheduled and number % CAREFUL_ONE_IN == 1
    talk = Talk(f"s{number:03}", is_careful=is_careful, is_scheduled=is_scheduled)
    for turn in range(1 if is_scheduled else random.choice((1, 1, 2))):
        tag = f"{talk.name}r{turn}"
        kinds = random.choices(list(Kind)[:3], (4, 1, 1), k=random.randint(1, size.most_steps))
        if number % 4 == 2 and not (turn or is_scheduled):
            kinds.insert(random.randint(0, len(kinds)), Kind.PUBLISH)
        steps = [_step(random, f"{tag}c{index}", kind, is_careful) for index, kind in enumerate(kinds)]
        talk.requests.append(Request(tag, steps))
    return talk


def _step(random, tag, kind, asks):
    faults = random.choices(MODEL_FAULTS, k=random.choices((0, 1, 2), (16, 3, 1))[0])
    return Step(tag, kind, asks and random.random() < 0.15, round(random.uniform(0, 0.6), 2), tuple(faults))
