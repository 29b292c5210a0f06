"""How servers word the refusals that the library does not tell apart."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


OVERFLOW = _any_of(
    r"exceeds? (the )?(available |maximum |model's )?context",
    r"maximum (context|prompt) length",
    r"context (length|size|window) (has been |is )?exceeded",
    r"(prompt|input) (is )?too long",
    r"range of input length",
    r"exceeded model token limit",
    r"input token count.* exceeds",
)
NO_CREDIT = _any_of(r"credit balance is too low", r"insufficient (balance|credits)")
NO_IMAGES = _any_of(
    r"(not|n't) support (image|vision|multimodal)",
    r"(images|image inputs?|vision) (is|are) not (supported|enabled)",
    r"no endpoints found that support image",
    r"image_url is only supported",
    r"unknown variant .image_url",
    r"not a multimodal model",
    r"required for image input",
)
BAD_REASONING = _any_of(
    r"invalid .?signature.? (in|on) .?(thinking|reasoning)",
    r"invalid_encrypted_content",
    r"encrypted content .*could not be (verified|decrypted)",
    r"(corrupted|invalid) thought signature",
)
ABOUT_AN_IMAGE = _any_of(r"\bimage")
