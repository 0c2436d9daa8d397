"""Expressions over branches, as physicists write them: parsed, then computed on arrays or in a graph."""

from nn_core.expressions.meaning import evaluate
from nn_core.expressions.syntax import Expression, parse, quoted

__all__ = ["Expression", "evaluate", "parse", "quoted"]
