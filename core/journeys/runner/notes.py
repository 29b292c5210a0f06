"""What the runner has seen so far."""

from base64 import b64encode
from dataclasses import dataclass, field

MOST_COMPLAINTS = 30
LONGEST_COMPLAINT = 2000
LONGEST_DETAIL = 8000
FAILURE = "the failure"
"""The screenshot after a failed step. No step can give one this name."""


class Obstacle(Exception):
    """The journey can't be tried, through no fault of the app."""


class StepFailed(Exception):
    pass


@dataclass
class Notes:
    problem: str = ""
    unready: str = ""
    passed: list[str] = field(default_factory=list)
    """What each step that passed has to show."""
    failure: str = ""
    complaints: list[str] = field(default_factory=list)
    pictures: dict[str, str] = field(default_factory=dict)

    def complain(self, text: str) -> None:
        line = " ".join(detail(text[:LONGEST_COMPLAINT]).split())
        if line not in self.complaints and len(self.complaints) < MOST_COMPLAINTS:
            self.complaints.append(line)

    def add_picture(self, name: str, png: bytes) -> None:
        self.pictures[name] = b64encode(png).decode()


def detail(text: str) -> str:
    # JSON can carry half of a surrogate pair, and a page can hold a NUL. Neither can be stored.
    clean = text[:LONGEST_DETAIL].encode(errors="replace").decode().replace("\0", "\ufffd")
    return clean + "\n[Cut here.]" * (len(text) > LONGEST_DETAIL)
