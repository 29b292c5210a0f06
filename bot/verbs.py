"""All that a front end may do to sessions."""

from dataclasses import dataclass

from core.agent.forks import Forks
from core.erasing.forgetting import Forgetting
from core.schedules.firing import Firings
from core.schedules.schedules import Schedules
from core.sessions.changes import ChangeReader
from core.sessions.governance import Governance
from core.sessions.handover import Handover
from core.sessions.other_projects import OtherProjects
from core.sessions.verbs.branches import Branches
from core.sessions.verbs.conversation import Conversation
from core.sessions.verbs.decisions import Decisions
from core.sessions.verbs.merging import Merges
from core.sessions.verbs.publications import Publications
from core.skills.library import SkillLibrary


@dataclass(frozen=True)
class Verbs:
    governance: Governance
    conversation: Conversation
    branches: Branches
    decisions: Decisions
    changes: ChangeReader
    forks: Forks
    forgetting: Forgetting
    merges: Merges
    other_projects: OtherProjects
    schedules: Schedules
    firings: Firings
    publications: Publications
    handover: Handover
    skills: SkillLibrary
