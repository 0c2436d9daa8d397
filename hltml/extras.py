"""Say which extra to install when a command needs a library that is not there."""

from collections.abc import Iterator
from contextlib import contextmanager

from hltml.shadowing import shadowing

EXTRAS = {
    "torch": "train",
    "xgboost": "train",
    "sklearn": "train",
    "scipy": "train",
    "pythia8mc": "sim",
    "fastjet": "sim",
    "optuna": "scan",
    "dask": "dask",
    "distributed": "dask",
}


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    """Turn the failed import of an optional library into an error that names its extra."""
    try:
        yield
    except ImportError as error:
        from nn_core.errors import Error

        library = (error.name or "").partition(".")[0]
        if library not in EXTRAS and (hidden := shadowing(library)):
            raise Error(hidden) from None
        if library not in EXTRAS or not isinstance(error, ModuleNotFoundError):
            raise
        raise Error(
            f"this needs {library}, which is not installed. It comes with the extra hltml[{EXTRAS[library]}]:"
            f" in a checkout of hltml, run pip install '.[{EXTRAS[library]}]'."
        ) from error
