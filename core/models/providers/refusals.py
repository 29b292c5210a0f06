"""The refusals that only a cloud gives, each with its cause and the next move."""

import re

from pydantic_ai import exceptions as library

from core.config.google import SIGN_IN_TO_GOOGLE
from core.config.models import Provider
from core.models.endpoint import ModelEndpoint
from core.models.errors import KeyFailure, ModelError, ServerFault, Unavailable
from core.models.providers.google_refusals import google_refusal

_HOW_TO_SIGN_IN = {
    Provider.VERTEX: SIGN_IN_TO_GOOGLE,
    Provider.BEDROCK: "Set AWS_BEARER_TOKEN_BEDROCK, or access keys, or a profile that is logged in.",
    Provider.AZURE: "Set AZURE_OPENAI_API_KEY, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.",
}


class SignInFailed(Exception):
    """A cloud's credentials could not be found or renewed, so nothing was sent."""

    def __init__(self, reason: str, *, passing: bool) -> None:
        super().__init__(reason)
        self.passing = passing


def cloud_refusal(error: Exception, endpoint: ModelEndpoint, quote: str) -> ModelError | None:
    """`quote` is the error's own words, fit to be shown."""
    provider = endpoint.settings.provider
    if isinstance(error, SignInFailed):
        cause = f"Signing in to {provider} for {endpoint.table} failed ({quote})"
        if error.passing:
            return ServerFault(cause, "Check the network, or try again in a few minutes.")
        return KeyFailure(cause, _HOW_TO_SIGN_IN[provider])
    if isinstance(error, library.ModelHTTPError) and provider is Provider.BEDROCK:
        return _from_bedrock(error, endpoint, quote)
    if isinstance(error, library.ModelHTTPError) and provider is Provider.AZURE:
        return _from_azure(error, endpoint, quote)
    if isinstance(error, library.ModelHTTPError):
        return google_refusal(error, endpoint, quote)
    return None


def _says(error: library.ModelHTTPError, pattern: str) -> bool:
    return bool(re.search(pattern, str(error.body), re.IGNORECASE))


def _from_bedrock(error: library.ModelHTTPError, endpoint: ModelEndpoint, quote: str) -> ModelError | None:
    name, table = endpoint.settings.model_name, endpoint.table
    denied = isinstance(error, library.ModelAuthenticationError)
    # By its status, 424, this would pass for a fault of the request.
    if isinstance(error, library.ModelServerError) and error.status_code == 424:
        return ServerFault(f"The model {name} failed at Bedrock ({quote})", "Try again in a few minutes.")
    if _says(error, r"on-demand throughput"):
        return Unavailable(
            f"Bedrock serves {name} only through an inference profile",
            f"Set name in {table} to one, such as global.{name} or us.{name}.",
        )
    if _says(error, r"use case details|access to the model|aws-marketplace|model access is denied"):
        return Unavailable(
            f"This AWS account has no access to {name} ({quote})", "Get access to it in Bedrock's console."
        )
    if denied and _says(error, r"not authorized to perform"):
        return KeyFailure(
            f"AWS doesn't let these credentials call {name} ({quote})",
            "Allow bedrock:InvokeModelWithResponseStream on the model and on its inference profile.",
        )
    # Not quoted: AWS repeats the request that it expected, with the session's token.
    if _says(error, r"InvalidSignature|IncompleteSignature|canonical string"):
        return KeyFailure(
            "AWS refused the request's signature",
            f"Check the secret access key, this machine's clock, and region in {table}.",
        )
    if denied and endpoint.signs_in and _says(error, r"expired"):
        return KeyFailure(
            "The AWS credentials have expired", "Log in again, or set new ones, and reload or restart."
        )
    if denied and endpoint.signs_in:
        return KeyFailure(
            f"AWS refused the credentials ({quote})",
            f"If the keys in the variables are another S3 server's, set profile or api_key_env in {table}.",
        )
    if _says(error, r"model identifier is invalid"):
        return Unavailable(
            f"Bedrock has no model {name} at {endpoint.host}", f"Check name and region in {table}."
        )
    return None


def _from_azure(error: library.ModelHTTPError, endpoint: ModelEndpoint, quote: str) -> ModelError | None:
    settings, table = endpoint.settings, endpoint.table
    if _says(error, r"DeploymentNotFound|deployment .*does not exist"):
        return Unavailable(
            f"Azure has no deployment {settings.deployment or settings.model_name} at {endpoint.host}",
            f"Set deployment in {table} to its name in the portal. A new one takes five minutes.",
        )
    if _says(error, r"AuthenticationTypeDisabled|key based authentication is disabled"):
        return KeyFailure(
            f"The Azure resource at {endpoint.host} takes no keys",
            f"Unset {endpoint.key_variable or 'the key'} to use Microsoft Entra ID, and reload or restart.",
        )
    if error.status_code == 403 and _says(error, r"firewall|virtual network|public access is disabled"):
        return Unavailable(
            f"The Azure resource at {endpoint.host} is closed to this machine ({quote})",
            "Allow its address under Networking in the portal, or use a private endpoint.",
        )
    if error.status_code in (401, 403) and endpoint.signs_in:
        return KeyFailure(
            f"Azure refused the identity from Microsoft Entra ID ({quote})",
            "Give it the role Cognitive Services User on the resource.",
        )
    if error.status_code == 400 and _says(error, r"api[- ]version"):
        return Unavailable(
            f"Azure refused the API version ({quote})", f"Take api-version out of base_url in {table}."
        )
    return None
