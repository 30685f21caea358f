"""Settings from `P2P_*` environment variables. Those of models are in `p2p.llm.settings`."""

from pathlib import Path

import platformdirs
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from p2p.errors import InputError, first_problem


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="P2P_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("p2p"))
    """The store's folder."""
    job_memory_mb: int = Field(4096, ge=512)
    stall_seconds: float = Field(15.0, gt=0)
    """How long one call of reward or judge code may take before it counts as an endless loop."""
    worker_plugins: str = Field("", pattern=r"^([\w.]+:\w+(,[\w.]+:\w+)*)?$")
    """`module:function`, with commas between several. Each is given every new `Trainer`, in its worker."""

    def __init__(self) -> None:
        try:
            super().__init__()
        except ValidationError as error:
            name, _, problem = first_problem(error).partition(": ")
            raise InputError(f"P2P_{name.upper()}: {problem}") from None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()
