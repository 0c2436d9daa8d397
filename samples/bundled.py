"""The small samples and models that ship with the package."""

from os import PathLike
from pathlib import Path

FOLDER = Path(__file__).parent / "data"


def bundled(name: str) -> Path:
    """The path of a bundled file."""
    return FOLDER / name


def model_path(model: str | PathLike[str], demo: str) -> Path:
    """Resolve ``--model``: the word ``demo`` means the bundled file `demo`, anything else is a path."""
    return bundled(demo) if model == "demo" else Path(model)
