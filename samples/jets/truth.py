"""The true flavour of jets, from the heavy hadrons of the generator's record."""

from dataclasses import dataclass

import numpy as np

from flavtag.directions import nearest_jet
from flavtag.events import LIGHT, UNKNOWN, B, C, Floats, Integers, Jets

_MAX_ANGLE, _MAX_PARTON_ANGLE = 0.7, 0.4  # radians
_TAU, _GLUON = 15, 21
_MIN_ENERGY_SHARE = 0.25


@dataclass(frozen=True)
class Generated:
    """Generated particles of many events.

    Attributes
    ----------
    event, pdg : (particles,)
    parent_pdg : (particles,)
        The code of the first parent, or 0.
    momentum : (particles, 3)
    """

    event: Integers
    pdg: Integers
    parent_pdg: Integers
    momentum: Floats


def heaviest_quark(pdg: Integers) -> Integers:
    """The code of each hadron's heaviest quark; 0 for anything that is not an ordinary hadron."""
    code = np.abs(pdg)
    first, second, third = code // 1000 % 10, code // 100 % 10, code // 10 % 10
    hadron = (second > 0) & (third > 0) & (code < 1_000_000)
    return np.where(hadron, np.maximum(first, second), 0)


def match_flavour(jets: Jets, particles: Generated, *, exclusive: bool = True) -> Integers:
    """Give each heavy hadron to the jet nearest in angle. A b hadron outranks a c hadron.

    Only hadrons made in the fragmentation count, so the charm from a b decay labels no second jet.

    Parameters
    ----------
    exclusive
        Whether every particle is known to be in a jet. If not, a hadron far from every jet labels none, and
        a jet much too soft to hold the hadron beside it is `UNKNOWN`.
    """
    quark = heaviest_quark(particles.pdg)
    heavy = np.isin(quark, (B, C)) & (heaviest_quark(particles.parent_pdg) < C)
    quark, momentum = quark[heavy], particles.momentum[heavy]
    jet, angle = nearest_jet(jets, particles.event[heavy], momentum)
    close = angle <= (np.pi if exclusive else _MAX_ANGLE)
    quark, momentum, jet = quark[close], momentum[close], jet[close]
    held = exclusive | (jets.momentum[jet, 3] >= _MIN_ENERGY_SHARE * np.linalg.norm(momentum, axis=1))

    flavour = np.full(len(jets), LIGHT, np.int32)
    flavour[jet[~held]] = UNKNOWN
    np.maximum.at(flavour, jet[held], quark[held])
    return flavour


def match_parton(jets: Jets, particles: Generated) -> Integers:
    """The signed PDG code of each jet's origin; 0 if there is none.

    That of a jet whose `flavour` is heavy is the quark in its hardest such hadron, before any mixing. That of
    any other is the hardest light quark, gluon or tau near its axis, at any stage of the shower.
    """
    code, quark = np.abs(particles.pdg), heaviest_quark(particles.pdg)
    # Hidden flavour, as in a J/psi, has no sign.
    is_open = (code // 1000 % 10 > 0) | (code // 100 % 10 != code // 10 % 10)
    heavy = np.isin(quark, (B, C)) & (heaviest_quark(particles.parent_pdg) < C) & is_open
    rows = np.flatnonzero(heavy | np.isin(code, (1, 2, 3, _TAU, _GLUON)))
    rows = rows[np.argsort(np.hypot(*particles.momentum[rows, :2].T), kind="stable")]
    jet, angle = nearest_jet(jets, particles.event[rows], particles.momentum[rows])
    flavour = np.append(np.full(len(jets), LIGHT) if jets.flavour is None else jets.flavour, UNKNOWN)[jet]
    fits = np.where(heavy[rows], flavour == quark[rows], (flavour < C) & (angle < _MAX_PARTON_ANGLE))
    rows, jet = rows[fits & (jet >= 0)], jet[fits & (jet >= 0)]
    # A meson with a positive code holds a c quark, or a b antiquark.
    is_b_meson = (quark == B) & (code // 1000 % 10 == 0)
    signed = np.where(heavy, np.sign(particles.pdg) * np.where(is_b_meson, -quark, quark), particles.pdg)
    parton = np.zeros(len(jets), np.int32)
    parton[jet] = signed[rows]
    return parton
