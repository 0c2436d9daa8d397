"""Match variable names however people spell them."""

import re
from functools import lru_cache


@lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    """A name without what varies by habit: letter case, separators and array sizes."""
    return re.sub(r"\[\w*\]|[._/\s]", "", name).casefold()
