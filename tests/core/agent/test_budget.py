import pytest

from bot.config import validate
from core.agent.budget import daily_limit
from core.policy.actors import Actor
from core.policy.identities import identities_of
from core.policy.policy import Confinement
from core.sessions.governance import Governance
from storage.work import runs, sessions, usage

ADA = Actor(id="U01", name="Ada")


@pytest.mark.parametrize(
    ("spender", "limit"), [("client:laptop", "the daily budget of $5.00 for Ada"), ("U02", None)]
)
async def test_a_persons_daily_limit_counts_all_their_ids(database, tmp_path, spender, limit):
    config = {
        "projects": {"shop": {"repo": str(tmp_path), "daily_usd": {"person": 5}}},
        "clients": {"laptop": {"token_env": "TOKEN", "projects": ["shop"]}},
        "people": {"ada": {"slack": ADA.id, "clients": ["laptop"]}},
    }
    settings = validate(config, tmp_path, "test")
    governance = Governance(settings, Confinement.SANDBOX, identities_of(settings))

    def spend(tx):
        session = sessions.create(tx, "shop", ADA.id, "A title")
        for actor in (ADA.id, spender):
            usage.record(tx, session, actor, input_tokens=1, cached_tokens=0, output_tokens=1, usd=3)
        return daily_limit(tx, governance, runs.create(tx, session, [ADA.model_dump(mode="json")], 0))

    assert await database.write(spend) == limit
