"""Configuration, from `NEXTARM_*` environment variables."""

from typing import Self

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.errors import CannotStart
from solvers.cores import usable_cores
from solvers.validation import describe


def _default_database_url() -> SecretStr:
    return SecretStr(f"sqlite:///{user_data_path('nextarm', appauthor=False) / 'nextarm.db'}")


class ServerSettings(BaseSettings):
    """The server's settings, each read from the environment variable `NEXTARM_<NAME>`."""

    model_config = SettingsConfigDict(
        env_prefix="NEXTARM_",
        env_ignore_empty=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
    )

    database_url: SecretStr = Field(default_factory=_default_database_url)
    admin_key: SecretStr | None = None
    client_key: SecretStr | None = None
    # More workers than cores, so that a short solve need not wait behind long ones.
    workers: int = Field(max(4, usable_cores()), ge=1)
    queue: int = Field(64, ge=0)
    preload: bool = True

    @property
    def has_keys(self) -> bool:
        return bool(self.admin_key or self.client_key)

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        if self.admin_key and self.admin_key == self.client_key:
            raise ValueError("NEXTARM_CLIENT_KEY must differ from NEXTARM_ADMIN_KEY")
        return self


def read_settings() -> ServerSettings:
    """Read the server's settings from the environment, or raise `CannotStart` if one is invalid."""
    try:
        return ServerSettings()
    except ValidationError as error:
        raise CannotStart(describe(error.errors(), {}, "settings")) from None
