"""``hltml cert json``: the four operations of CMSSW's compareJSON."""

import logging
import operator
from collections.abc import Callable

from datacert.lumiset import LumiSet
from nn_core.errors import InputError
from samples.dqm.lumi_json import read_lumi_json, write_lumi_json
from samples.io.outputs import is_text, protect
from samples.io.sources import FileSpec, protect_inputs

log = logging.getLogger(__name__)

OPERATIONS: dict[str, Callable[[LumiSet, LumiSet], LumiSet]] = {
    "and": operator.and_,
    "or": operator.or_,
    "sub": operator.sub,
    "diff": lambda a, b: (a - b) | (b - a),
}


def combine(
    operation: str,
    first: FileSpec,
    second: FileSpec,
    output: FileSpec | None = None,
    *,
    overwrite: bool = False,
) -> LumiSet:
    """``and``, ``or``, ``sub`` (the first minus the second) or ``diff`` (what is in one of them only)."""
    if operation not in OPERATIONS:
        raise InputError(f"there is no operation {operation!r}; choose from {', '.join(OPERATIONS)}.")
    result = OPERATIONS[operation](read_lumi_json(first), read_lumi_json(second))
    if output is not None:
        protect_inputs(output, [first, second])
        protect(output, is_text, overwrite)
        write_lumi_json(output, result)
        log.info(
            "Wrote %s lumisections of %s runs to %s.", f"{len(result):,}", f"{len(result.runs):,}", output
        )
    return result
