"""How an ntuple holds its objects and their constituents."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nn_core.expressions import parse
from nn_core.expressions.syntax import Name
from nn_core.settings import Strict

TREES = ("Events", "CollectionTree", "Delphes", "tree")


def _text(value: object) -> object:
    """YAML reads ``1`` and ``true`` as a number and a truth value."""
    return str(value) if isinstance(value, int | float) else value


def _parses(text: str) -> str:
    if text.count("(") > text.count(")"):
        raise ValueError("a ) is missing. Inside { }, put quotes round an expression that has a comma")
    parse(text)
    return text.strip()


def _is_branch(text: str) -> str:
    if not isinstance(parse(text), Name):
        raise ValueError("expected a branch, not an expression")
    return str(parse(text))


def _rejoined(value: object) -> object:
    """In ``[hypot(x, y), z]`` without quotes, YAML cuts at the comma inside the brackets too."""
    if not isinstance(value, list):
        return [value] if isinstance(value, str) else value
    texts: list[object] = []
    for item in value:
        if texts and isinstance(last := texts[-1], str) and last.count("(") > last.count(")"):
            texts[-1] = f"{last}, {item}"
        else:
            texts.append(item)
    return texts


Text = Annotated[str, BeforeValidator(_text), AfterValidator(_parses)]
"""An expression."""
Texts = Annotated[tuple[Text, ...], BeforeValidator(_rejoined), Field(max_length=2000)]
Branch = Annotated[str, AfterValidator(_is_branch)]
Label = Annotated[str, BeforeValidator(_text), Field(pattern=r"^[A-Za-z0-9_]{1,64}$")]
"""A name that can be part of a branch's."""


class Constituents(Strict):
    """Where the steps of one sequence are. By default they are nested lists."""

    index: Branch | None = Field(
        default=None, description="for each constituent, or row of a table, its object"
    )
    link: Branch | None = Field(default=None, description="for each row or nested element, its constituent")
    shared: bool = Field(default=False, description="each object gets all of a flat collection in its entry")
    where: Text | None = Field(default=None, description="which constituents are used")

    @model_validator(mode="after")
    def _has_one_layout(self) -> Self:
        if self.shared and (self.index or self.link):
            raise ValueError("a shared collection has no index and no link")
        return self
