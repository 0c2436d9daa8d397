"""What the readers of XGBoost and LightGBM share: the input, the output, and the report of damage."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from nn_core.errors import LoadError, within
from nn_core.ops import Input, Node, Variable
from nn_core.ops.forest import MAX_FEATURES
from nn_core.runtime.graph import Output
from nn_core.runtime.model import Model


def features(count: int, names: Sequence[str]) -> Input:
    """The input ``x``. Without names, its variables are ``x0``, ``x1`` and so on."""
    within(count, MAX_FEATURES // 2, "features")
    if len(names) not in (0, count):
        raise LoadError(f"it names {len(names)} of its {count} features")
    return Input("x", tuple(Variable(str(name)) for name in names or (f"x{n}" for n in range(count))))


def require_codes(categories: Iterable[Sequence[object]]) -> None:
    """The trees know a category by its place in the list of the data frame that they were trained on."""
    for listed in categories:
        if list(listed) != list(range(len(listed))):
            raise LoadError(
                "it was trained on a data frame's categories, whose recoding is not supported. Train on "
                "their codes: 0, 1, 2 and so on"
            )


def model_of(score: Node, source: dict[str, object]) -> Model:
    labels = ("score",) if score.width == 1 else tuple(f"score_{n}" for n in range(score.width))
    return Model({"score": Output(score, labels)}, {"source": source})


@contextmanager
def reporting_damage(library: str) -> Iterator[None]:
    try:
        yield
    except LoadError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        found = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:100]
        raise LoadError(f"the {library} model is damaged ({found}); save it again") from None
