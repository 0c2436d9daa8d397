"""Which histograms to read, and what to call them."""

from fnmatch import fnmatchcase

from pydantic import Field, field_validator

from datacert.histograms import split_name
from nn_core.settings import Strict


def _matches(text: str, patterns: str | tuple[str, ...]) -> bool:
    return any(
        fnmatchcase(text, pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns)
    )


class InputSettings(Strict):
    """Patterns are those of a shell: ``*``, ``?`` and ``[...]``."""

    include: str | tuple[str, ...] = Field(
        default="*", description="the histograms, or columns of a run table, to read"
    )
    exclude: str | tuple[str, ...] = Field(default=(), description="those to leave out")
    datasets: dict[str, str | tuple[str, ...]] = Field(
        default={},
        description="by primary dataset, patterns of file paths, for files that do not name theirs",
    )
    good_label: int | None = Field(
        default=None, ge=0, le=1, description="the value, 0 or 1, of a good run in a table's column `label`"
    )

    @field_validator("datasets")
    @classmethod
    def _plain_words(cls, datasets: dict[str, object]) -> dict[str, object]:
        if not all(name.isidentifier() for name in datasets):
            raise ValueError("a dataset's name is one word, such as ZeroBias")
        return datasets

    def wants(self, name: str) -> bool:
        """Whether to read this histogram. Patterns may leave out the dataset."""
        spellings = name, split_name(name)[1]
        included, excluded = (
            any(_matches(s, patterns) for s in spellings) for patterns in (self.include, self.exclude)
        )
        return included and not excluded

    def dataset(self, path: str) -> str:
        """The primary dataset of a file, or ""."""
        return next((name for name, patterns in self.datasets.items() if _matches(path, patterns)), "")
