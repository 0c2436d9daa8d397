"""The classes that a tagger tells apart, and what their names say about a jet's truth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flavtag.events import LIGHT, B, C, Integers, Jets, flavours
from nn_core.errors import InputError

USUAL = ("b", "c", "light")

_QUARKS = {"b": (5,), "c": (4,), "s": (3,), "u": (2,), "d": (1,), "ud": (2, 1), "uds": (1, 2, 3)}
_CODES = _QUARKS | {"light": (1, 2, 3), "g": (21,), "tau": (15,)}
_ANTI = "bar"
_FEWEST_FOR_SIGNS = 20
KNOWN = f"{', '.join(_CODES)}, and antiquarks such as bbar"


def partons(name: str, names: Sequence[str] = ()) -> tuple[int, ...]:
    """A class's PDG codes; none if its name is the user's own. Beside ``bbar``, ``b`` is the quark alone."""
    name = name.lower()
    if name.endswith(_ANTI):
        return tuple(-code for code in _QUARKS.get(name.removesuffix(_ANTI), ()))
    codes = _CODES.get(name, ())
    return codes if name + _ANTI in map(str.lower, names) else (*codes, *(-code for code in codes))


def flavour_of(name: str) -> int:
    """The value of `Jets.flavour` that goes with a class."""
    return int(flavours(np.array([*partons(name), 0]))[0])


def tell_charge(names: Sequence[str]) -> bool:
    """Whether the charges' overall sign can help: it can for antiquarks, and may for a user's own names."""
    return not all(name.lower() in _CODES for name in names)


def is_signed(jets: Jets) -> bool:
    """Whether the truth tells quarks from antiquarks. Delphes's ``Jet.Flavor`` does not."""
    return jets.parton is not None and bool(np.any(jets.parton < 0))


def by_truth(jets: Jets, names: Sequence[str]) -> NDArray[np.int8]:
    """For each jet, the index of its class among `names`, or -1."""
    flavour = flavours(np.asarray(jets.flavour))
    parton: Integers = flavour if jets.parton is None else jets.parton
    found = np.full(len(jets), -1, np.int8)
    for number, name in enumerate(names):
        codes = partons(name, names)
        found[np.isin(parton, codes)] = number
        if codes and max(codes) < 0 and not is_signed(jets) and len(jets) >= _FEWEST_FOR_SIGNS:
            raise InputError(
                f"the truth has no signs, which the class {name} needs. Give PDG codes in Jet_parton, or"
                " files with generated particles."
            )
    # A heavy hadron outranks the parton, and a jet with none is light unless a finer class has it.
    for number, name in enumerate(name.lower() for name in names):
        if name in ("b", "c") and len(partons(name, names)) == 2:
            plain = flavour == (B if name == "b" else C)
        else:
            plain = (name == "light") & (flavour == LIGHT) & (found < 0)
        found[plain] = number
    return found


def require_distinct(names: Sequence[str], among: Sequence[str]) -> None:
    """Refuse classes that are to come from truth, if a name says nothing of it or two share a parton."""
    owners: dict[int, str] = {}
    for name in names:
        if not (codes := partons(name, among)):
            raise InputError(
                f"the class {name} needs files, as in --class {name}=FILES. Truth gives {KNOWN}."
            )
        for code in codes:
            if owners.setdefault(code, name) != name:
                raise InputError(f"the classes {owners[code]} and {name} overlap. Give one of them.")


def sides_of(tag: str, names: Sequence[str]) -> tuple[list[int], list[int]]:
    """The indices of the classes that are a tag's signal, and of its background. ``p_NAME`` is a tag too."""
    own = [flavour_of(name) for name in names]
    signal = {"btag": B, "ctag": C, "bctag": C}.get(tag)
    chosen = [k for k, name in enumerate(names) if own[k] == signal or tag == f"p_{name}"]
    return chosen, [k for k in range(len(names)) if k not in chosen and (tag != "bctag" or own[k] == B)]
