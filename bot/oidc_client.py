"""Authlib's OpenID client, with no web framework. Imported on first use, since it takes 3.5 MB."""

from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc.errors import JoseError

REFUSALS = (AuthlibBaseError, JoseError)


class Client(AsyncOAuth2Mixin[Any], AsyncOpenIDMixin, BaseApp[Any]):
    client_cls = AsyncOAuth2Client

    def __init__(self, **options: Any) -> None:
        super().__init__(FrameworkIntegration("oidc"), **options)
