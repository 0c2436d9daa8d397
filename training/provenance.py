"""How a model was made, for its metadata. With no path or date in it, the same run gives the same file."""

from importlib import metadata
from typing import Any

from pydantic import BaseModel

_PACKAGES = ("hltml", "numpy", "numba", "torch", "xgboost", "xgboost-cpu", "scikit-learn")


def provenance(settings: BaseModel, seed: int, exclude: Any = None) -> dict[str, object]:
    """The settings, the seed, and the versions of the installed packages that shape a training."""
    versions = {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}
    return {"config": settings.model_dump(mode="json", exclude=exclude), "seed": seed, "versions": versions}
