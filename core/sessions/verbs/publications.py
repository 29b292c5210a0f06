"""The verbs that replace and revoke a published artifact's link."""

from dataclasses import dataclass

from core.artifacts import events, links, removal
from core.artifacts.links import Links
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.approvals import Quorum
from core.policy.effects import Effect, Intent
from core.policy.policy import Ask, Deny
from core.sessions.governance import Governance
from storage.database import Transaction
from storage.files.artifacts import Artifact, PublishedVia
from storage.work import sessions


@dataclass(frozen=True)
class Publications:
    governance: Governance
    links: Links

    def require_kept(self, tx: Transaction, artifact_id: str, actor: Actor) -> Artifact:
        if not (artifact := removal.locked(tx, artifact_id)):
            raise Refused("That artifact belongs to a session that no longer exists.")
        session = sessions.get(tx, artifact.session_id)
        self.governance.require_viewer(session.project, actor, session.owner)
        if not artifact.is_kept(tx.now):
            raise Refused("That artifact has expired or been deleted. Publish the file again.")
        return artifact

    def revoke(self, tx: Transaction, artifact_id: str, actor: Actor) -> None:
        """Revoking only tightens, so whoever may see the session may."""
        artifact = self.require_kept(tx, artifact_id, actor)
        if not artifact.link:
            raise Refused("That link has already been revoked.")
        events.record(tx, links.revoke(tx, artifact, actor.name), "revoked", actor.id)

    def relink(self, tx: Transaction, artifact_id: str, actor: Actor) -> None:
        artifact = self.require_kept(tx, artifact_id, actor)
        # A link of another kind would leave the old one out of Revoke's reach.
        if artifact.reach != self.links.reach or artifact.reach == PublishedVia.THREAD:
            raise Refused("Links are made differently now than when this was published. Publish it again.")
        self._require_right_to_publish(tx, artifact, actor)
        linked = links.grant(tx, artifact, self.links.draft(artifact, tx.now))
        events.record(tx, linked, "relinked", actor.id)

    def _require_right_to_publish(self, tx: Transaction, artifact: Artifact, actor: Actor) -> None:
        """Its owner may replace a link. To undo a Revoke takes what publishing takes."""
        session = sessions.get(tx, artifact.session_id)
        judged = self.governance.policy(tx, session).judge(
            Intent("publish", Effect.OUTSIDE, path=artifact.path)
        )
        if isinstance(judged, Deny):
            raise Refused(f"There can be no new link: {judged.reason}.")
        if not isinstance(judged, Ask) or (artifact.link and actor.id == artifact.owner):
            self.governance.require_user(session.project, actor)
        elif not Quorum(judged.demands, [artifact.owner], self.governance.people).is_met([actor]):
            raise Refused(
                "A new link takes someone who could approve publishing this alone. Ask one, or use !publish."
            )
