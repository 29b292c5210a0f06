"""All JSON that the API and webhooks send is written here, with its secrets masked."""

from pydantic import BaseModel
from pydantic_core import to_json

from core.screen.masking import mask_json

# The service made these, and a random one could pass for a token.
_EXACT = ("link",)


def masked_json(payload: BaseModel) -> str:
    return to_json(mask_json(payload.model_dump(mode="json"), _EXACT)).decode()
