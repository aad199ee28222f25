"""What an operator may set, by flag or by `FACEPARTS_*` variable."""

import difflib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, TypeAdapter, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from faceparts.cores import usable_cores
from faceparts.errors import FacepartsError
from faceparts.limits import Limits

PREFIX = "FACEPARTS_"

Words = Annotated[tuple[str, ...], NoDecode]


class Settings(BaseSettings, Limits):  # type: ignore[misc]  # only one base is frozen
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    host: str = Field(
        default="127.0.0.1", min_length=1, description="The address to listen on; 0.0.0.0 for all."
    )
    port: int = Field(default=8000, ge=0, le=65535, description="The port to listen on.")
    workers: int = Field(
        default_factory=usable_cores,
        gt=0,
        description="Processes that answer. By default one for each core of the CPU quota.",
    )
    model_store: Path | None = Field(default=None, description="A folder of more models.")
    api_keys: Words = Field(
        default=(), repr=False, description="Keys that callers must show, separated by commas."
    )
    allowed_origins: Words = Field(
        default=(),
        description="Origins whose pages may use the service, separated by commas, or * for all.",
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info",
        description="info logs each request, debug the health checks too, warning and error less.",
    )
    max_upload_seconds: float = Field(
        default=60, gt=0, description="The time to send an image, and the longest pause in a video."
    )
    max_video_upload_seconds: float = Field(
        default=3600, gt=0, description="The time to send a video."
    )
    max_queued_requests: int = Field(
        default=128, ge=0, description="Photos of like cost that may wait in a worker."
    )
    max_queued_bytes: int = Field(
        default=256 << 20, gt=0, description="The image files that a worker holds at once."
    )
    max_streams: int = Field(
        default=8, ge=0, description="Videos and WebSockets that a worker follows at once."
    )
    drain_seconds: int = Field(
        default=1, ge=0, description="How long new requests are still answered after SIGTERM."
    )
    shutdown_seconds: int = Field(
        default=20, ge=0, description="How long accepted requests then have to finish."
    )

    @classmethod
    def load(cls, flags: Mapping[str, Any]) -> Self:
        """`flags` win over the environment."""
        try:
            return cls(**flags)
        except ValidationError as error:
            raise FacepartsError(" ".join(map(_explain, error.errors()))) from None

    @field_validator("*", mode="before")
    @classmethod
    def _read_units(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and str(info.field_name).endswith("_bytes"):
            size = value.strip().lower().removesuffix("b") + "b"  # Kubernetes writes 64Mi
            if not re.fullmatch(r"\d+(\.\d+)? ?([kmgt]i?)?b", size):
                raise ValueError("give a size, such as 1000000, 20MB or 1GiB")
            return int(TypeAdapter(ByteSize).validate_python(size))
        return value

    @field_validator("log_level", mode="before")
    @classmethod
    def _lower(cls, level: Any) -> str:
        return str(level).lower()

    @field_validator("api_keys", "allowed_origins", mode="before")
    @classmethod
    def _split(cls, words: Any) -> Any:
        if not isinstance(words, str):
            return words
        if words.lstrip().startswith("["):  # a JSON list, as pydantic-settings takes elsewhere
            return json.loads(words)
        # An empty list would leave the service open, which whoever set this cannot have meant.
        return words.replace(",", " ").split() or [""]

    @field_validator("api_keys")
    @classmethod
    def _fit_for_a_header(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch("[!-~]+", key) for key in keys):
            raise ValueError("give keys of printable ASCII, such as `openssl rand -hex 32` makes")
        return keys

    @field_validator("allowed_origins")
    @classmethod
    def _as_browsers_write_them(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(origin.lower().rstrip("/") for origin in origins)
        for origin in origins:
            if not re.fullmatch(r"\*|null|[\w+-]+://[^/*]+", origin):
                raise ValueError(f"{origin!r} is no origin. Write it as https://app.example.com")
        return tuple(re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", o) for o in origins)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return PREFIX + name.upper()


def misspelt_variables() -> Iterator[tuple[str, str]]:
    """Variables that are no setting, each with the setting that it is close to."""
    for given in os.environ:
        name = given.removeprefix(PREFIX).lower()
        if given.startswith(PREFIX) and name not in Settings.model_fields:
            for meant in difflib.get_close_matches(name, Settings.model_fields, 1, cutoff=0.8):
                yield given, variable(meant)


def _explain(fault: Mapping[str, Any]) -> str:
    """Without the value, which may be a key."""
    name = fault["loc"][0]
    return f"{flag(name)} or {variable(name)}: {fault['msg'].removeprefix('Value error, ')}."
