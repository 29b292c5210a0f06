"""The ways in which a model call fails."""

from core.errors import ThreadsmithError


class ModelError(ThreadsmithError):
    """A model gave no usable reply."""


class ContextOverflow(ModelError):
    """The conversation does not fit the model's window."""

    model = ""
    """The [models.*] whose window it is, which may be a stand-in."""


class SmallerWindow(ContextOverflow):
    """A stand-in was not asked, because the request was made for a larger window than its own."""

    def __init__(self, model: str) -> None:
        super().__init__(f"The conversation is too long for [models.{model}]. Try again in a few minutes.")
        self.model = model


class PassingFailure(ModelError):
    """The same request may work a moment later."""

    def __init__(self, cause: str, advice: str, retry_after: float | None = None) -> None:
        super().__init__(f"{cause}. {advice}")
        self.cause, self.advice, self.retry_after = cause, advice, retry_after


class RateLimited(PassingFailure):
    """This key must wait. Another may not have to."""


class Unavailable(ModelError):
    """The model can't answer for now, whatever is asked. Another may."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"{cause}. {advice}")
        self.cause = cause


class KeyFailure(Unavailable):
    """This key is wrong or out of credit. Another may work."""


class ReasoningRefused(ModelError):
    """The server can't verify reasoning that was sent back to it."""


class ImageRefused(ModelError):
    """The server objects to an image in the request."""


class ImagesUnsupported(ImageRefused):
    """The model takes no images at all."""
