"""Match variable names however people spell them."""

import re


def simplified(name: str) -> str:
    """A name without what varies by habit: letter case, separators and array sizes."""
    return re.sub(r"\[\w*\]|[._/\s]", "", name).casefold()
