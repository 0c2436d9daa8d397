"""``--branches MAP.yaml``: the user's branch names and units.

.. code-block:: yaml

    units: [GeV, cm]                          # the whole file
    TauJets.pt: tau_pt                        # another name
    TauTracks.d0: {branch: trk_ip, unit: um}  # another name and unit
"""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

from nn_core import units
from nn_core.errors import InputError
from nn_core.names import simplified
from samples.io.fields import Field


@dataclass(frozen=True)
class Rule:
    """What the user said about one field."""

    field: str
    branch: str | None = None
    unit: str | None = None


@dataclass(frozen=True)
class BranchMap:
    """Rules for single fields, and the energy and length units of everything else."""

    rules: tuple[Rule, ...] = ()
    base_units: tuple[str, ...] = ()

    def rule(self, field: Field) -> Rule:
        """The rule for a field; an empty one if the user gave none."""
        return next((rule for rule in self.rules if rule.field == field.name), Rule(field.name))

    def unit(self, field: Field) -> str:
        """The unit of the file's values."""
        return self.rule(field).unit or units.expressed(field.unit, self.base_units)

    def scale(self, field: Field) -> float:
        """What turns the file's values into the field's unit."""
        stated = self.unit(field)
        scale = units.factor(stated, field.unit)
        if scale is None:
            measure = f"is measured in {field.unit}" if field.unit else "has no unit"
            raise InputError(f"--branches gives {field.name} the unit {stated!r}, but it {measure}.")
        return scale


def load_branch_map(path: str | PathLike[str] | None, known: Iterable[Field]) -> BranchMap:
    """Read a branch map. A key that names none of the `known` fields is an error, not ignored."""
    if path is None:
        return BranchMap()
    from samples.io.yaml_input import read_yaml

    known = list(known)
    fields = {simplified(name): field for field in reversed(known) for name in field.spellings}
    fields |= {simplified(field.name): field for field in known}
    rules: dict[str, Rule] = {}
    base_units: tuple[str, ...] = ()
    for key, value in read_yaml(path).items():
        if key.casefold() in ("units", "unit"):
            base_units = parse_units(value, path)
            continue
        field = fields.get(simplified(key))
        if field is None:
            raise InputError(f"{path}: nothing called {key!r} is read. {_advice(key, value, fields)}")
        if field.name in rules:
            raise InputError(f"{path}: {field.name} is given twice, the second time as {key!r}.")
        rules[field.name] = _rule(field, value, path)
        BranchMap((rules[field.name],)).scale(field)
    return BranchMap(tuple(rules.values()), base_units)


def _advice(key: str, value: object, fields: dict[str, Field]) -> str:
    if isinstance(value, str) and simplified(value) in fields:
        return f"Our name comes first and yours second: '{value}: {key}'."
    if close := difflib.get_close_matches(simplified(key), fields, n=1):
        return f"Did you mean {fields[close[0]].name}?"
    return f"The names are {', '.join(sorted({field.name for field in fields.values()}))}."


def parse_units(value: object, path: str | PathLike[str]) -> tuple[str, ...]:
    """An energy, a length or one of each. `path` says in a message where they were given."""
    listed = list(value.values()) if isinstance(value, dict) else value
    words = listed if isinstance(listed, list) else re.split(r"[,\s]+", str(listed).strip())
    parsed = [units.powers(str(word)) or {} for word in words]
    names = tuple(name for unit in parsed for name, power in unit.items() if power == 1 and len(unit) == 1)
    if len({units.UNITS[name][0] for name in names}) != len(words):
        raise InputError(
            f"{path}: units is {value!r}. Expected an energy, a length or one of each, such as"
            f" 'units: [GeV, cm]', out of {', '.join(units.UNITS)}."
        )
    return names


def _rule(field: Field, value: object, path: str | PathLike[str]) -> Rule:
    if isinstance(value, str):
        return Rule(field.name, branch=value.strip())
    if isinstance(value, dict) and all(isinstance(text, str) for text in value.values()):
        given = {str(key).casefold(): text.strip() for key, text in value.items()}
        if given and given.keys() <= {"branch", "unit"}:
            return Rule(field.name, given.get("branch"), given.get("unit"))
    raise InputError(
        f"{path}: {field.name} is {value!r}. Expected a branch name, or '{{branch: NAME, unit: UNIT}}'"
        " with either or both."
    )
