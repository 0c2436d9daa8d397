"""For the API reference: our ``name : meaning`` lines, in which NumPy's style would have a type."""

import re

import griffe

_SECTION = re.compile(r"^(?:Parameters|Attributes|Raises)\n-+\n(?:.+\n?)+", re.MULTILINE)


class ShortEntries(griffe.Extension):
    """Moves each meaning to a line of its own."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = _SECTION.sub(
                lambda section: re.sub(r"(?m)^(\S.*?) : ", r"\1\n    ", section[0]), obj.docstring.value
            )
