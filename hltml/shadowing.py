"""Our packages have common names, such as ``samples``, which a user's own module may hide."""

from importlib.util import find_spec
from pathlib import Path


def shadowing(name: str) -> str | None:
    """A message that names the file, if this is a package of ours and another would be imported instead."""
    ours = Path(__file__).parent.parent / name / "__init__.py"
    spec = find_spec(name) if name.isidentifier() and ours.is_file() else None
    if spec is None or spec.origin is None or ours.samefile(spec.origin):
        return None
    found = spec.origin.removesuffix("__init__.py")
    return f"{found} hides hltml's own package {name!r}. Rename it, or run from another folder."
