"""The base of every group of settings."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """Immutable settings, in which an unknown key, a NaN or an infinity is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
