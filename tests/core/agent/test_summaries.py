from types import SimpleNamespace

import pytest

from core.agent.context.summaries import NO_SUMMARY, Summariser
from core.config.models import ModelSettings
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.models.models import Models
from core.sessions.events import Kept, Passage
from tests.standins.model import ScriptedModel, say

HALF = say("The fault is i", cut_off=True)


@pytest.mark.parametrize(
    ("second", "summary"), [("Hm.</think>The gist.", "The gist."), (HALF, f"Earlier.\n{NO_SUMMARY}")]
)
async def test_half_a_summary_is_paid_for_and_never_used(second, summary):
    async with ScriptedModel() as model:
        steps = iter([HALF, second])
        model.default = lambda _request: next(steps)
        tables, secrets = {"default": ModelSettings(**model.settings())}, Secrets({"MODEL_KEY": model.key})
        models = Models(Settings.model_construct(models=tables), secrets)
        summariser = Summariser(models, SimpleNamespace(models=tables), "default", secrets)

        made = await summariser.summarise(Kept(summary="Earlier."), [Passage(key="1", text="Fix it.")], 4000)
        await models.close()

    assert (made.text, made.usage.output_tokens) == (summary, 40)
