import pytest
import stamina

from core.config.models import ModelSettings
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.models.models import Models
from tests.standins.model import ScriptedModel


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("core.models.availability.RATE_LIMIT_PAUSES", (0,))
    with stamina.set_testing(True, attempts=100, cap=True):
        yield


@pytest.fixture(
    params=[
        "anthropic",
        "openai",
        "openai-compatible",
        "openrouter",
        "bedrock",
        "azure",
        "google",
        "vertex-claude",
    ]
)
def provider(request):
    return request.param


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture
async def connect(model):
    """Makes `Models` whose "default" is the stand-in."""
    made = []

    def connect(provider, variables=None, others=None, **changes):
        secrets = Secrets({"MODEL_KEY": model.key, **(variables or {})}, names=["OTHER_SECRET"])
        tables = {"default": model.settings(provider) | changes, **(others or {})}
        models = {name: ModelSettings(**table) for name, table in tables.items()}
        made.append(Models(Settings.model_construct(models=models), secrets))
        return made[-1]

    yield connect
    for models in made:
        await models.close()


@pytest.fixture
def models(connect, provider):
    return connect(provider)
