"""A system's section of a model's metadata: its schema, its format version and its migrations."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from nn_core.errors import LoadError
from nn_core.runtime.model import Model
from nn_core.settings import Strict

Migration = Callable[[dict[str, Any]], dict[str, Any]]
"""From a section's fields as one version stored them, to those of the next version."""


class Metadata(Strict):
    """What a model's graph does not say about it. A subclass declares the fields.

    To raise the version, add a migration. The version is one more than the number of migrations.
    """

    KEY: ClassVar[str]  # in `Model.metadata`
    KIND: ClassVar[str]  # for messages: "a tau identifier"
    MADE_BY: ClassVar[str]  # the command that writes such a model
    MIGRATIONS: ClassVar[tuple[Migration, ...]] = ()  # the first leads from version 1 to 2, and so on
    VERSION_KEY: ClassVar[str] = "format_version"

    @classmethod
    def describes(cls, model: Model) -> bool:
        """Whether the model has this section, of any version."""
        return isinstance(model.metadata.get(cls.KEY), dict)

    @classmethod
    def of(cls, model: Model) -> Self:
        """Read the section, bringing an older version up to date."""
        if not cls.describes(model):
            raise LoadError(
                f"not {cls.KIND}; `{cls.MADE_BY}` makes one, and `hltml model info` tells what this is"
            )
        fields, newest = dict(model.metadata[cls.KEY]), len(cls.MIGRATIONS) + 1
        version = fields.pop(cls.VERSION_KEY, None)
        if type(version) is not int or not 1 <= version <= newest:
            raise LoadError(
                f"{cls.KIND} of format version {version!r}; this hltml reads up to {newest}: upgrade hltml"
            )
        try:
            for migrate in cls.MIGRATIONS[version - 1 :]:
                fields = migrate(fields)
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, (cls.KEY, *fault["loc"])))
            raise LoadError(f"its metadata is damaged at {where}: {fault['msg']}") from None
        except (KeyError, TypeError) as error:
            raise LoadError(f"its metadata is damaged at {cls.KEY}: {error!r}") from None

    def metadata(self) -> dict[str, Any]:
        """The section under its key, to be joined with others as a `Model`'s metadata."""
        return {self.KEY: {self.VERSION_KEY: len(self.MIGRATIONS) + 1, **self.model_dump(mode="json")}}
