"""What every source of skills gives: candidates for the catalogue, and a skill's files."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.sessions.events import SkillSource
from core.skills.document import BrokenSkill

MOST_FOLDERS = 200
MOST_FILES = 500
LARGEST_SKILL = 20_000_000


@dataclass(frozen=True)
class Candidate:
    source: SkillSource
    folder: str
    document: bytes | BrokenSkill
    tree: str = ""


NO_DOCUMENT = "it has no SKILL.md"


def require_modest(sizes: Sequence[int]) -> None:
    if len(sizes) > MOST_FILES or sum(sizes) > LARGEST_SKILL:
        raise BrokenSkill(f"it has more than {MOST_FILES} files or {LARGEST_SKILL // 1_000_000} MB")
