"""The `[artifacts]` table."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from core.config.section import Section
from core.config.values import Duration, HttpUrl, Size, Text

AWS_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class ArtifactSettings(Section):
    bucket: Text | None = None
    """An S3 bucket's name. Without one, artifacts are kept in the data folder."""
    endpoint_url: HttpUrl | None = None
    """The S3 server, for anything but AWS."""
    region: Annotated[str, Field(pattern=r"^[A-Za-z0-9]([A-Za-z0-9-]{0,60}[A-Za-z0-9])?$")] | None = None
    """The bucket's region. Default: `AWS_REGION`, or boto3's own."""
    prefix: str = "threadsmith/"
    """What every key in the bucket begins with."""
    retention: Duration = timedelta(days=30)
    """How long an artifact is kept."""
    sweep_every: Duration = timedelta(minutes=10)
    """How often cleanup runs."""
    max_size: Annotated[Size, Field(gt=0)] = ByteSize(500_000_000)
    """The largest artifact, and the largest history or change that is saved for other nodes."""

    @field_validator("bucket")
    @classmethod
    def _check_bucket(cls, bucket: str | None) -> str | None:
        if bucket and not re.fullmatch(r"[A-Za-z0-9._-]{3,255}", bucket):
            raise ValueError("must be the bucket's bare name, without s3:// or a path; a path goes in prefix")
        return bucket

    @field_validator("prefix")
    @classmethod
    def _end_with_slash(cls, prefix: str) -> str:
        return f"{folder}/" if (folder := prefix.strip().strip("/")) else ""

    @model_validator(mode="after")
    def _require_bucket(self) -> Self:
        if self.endpoint_url and not self.bucket:
            raise ValueError("endpoint_url is set, so bucket must be too")
        return self
