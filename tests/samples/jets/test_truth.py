import numpy as np

from flavtag.events import Jets
from samples.jets.truth import Generated, heaviest_quark, match_flavour, match_parton

X, Y, Z = np.eye(3)


def label(*particles, **options):
    """Event 0 has jets along x, y and z; event 1 has none; event 2 has one along x."""
    jets = Jets(np.array([0, 3, 3, 4]), np.column_stack([[X, Y, Z, X], np.ones(4)]))
    return match_flavour(jets, Generated(*map(np.array, zip(*particles, strict=True))), **options).tolist()


def test_only_hadrons_have_a_heaviest_quark():
    codes = {511: 5, -5122: 5, 541: 5, 10411: 4, 443: 4, 4232: 4, 321: 3, 5: 0, 15: 0, 5101: 0, 1000020040: 0}
    assert heaviest_quark(np.array(list(codes))).tolist() == list(codes.values())


def test_a_hadron_labels_the_nearest_jet_of_its_own_event():
    assert label((0, 521, 5, Y + 0.9 * X), (1, 511, 5, X), (2, -421, 4, Z + X)) == [1, 5, 1, 4]


def test_beauty_outranks_charm():
    assert label((0, 511, 5, X + 0.5 * Y), (0, 411, 4, X)) == [5, 1, 1, 1]


def test_the_charm_of_a_b_decay_labels_no_second_jet():
    assert label((0, 511, 5, X), (0, 413, 511, Y), (0, 421, 413, Y)) == [5, 1, 1, 1]


def test_a_hadron_outside_every_jet_labels_none():
    assert label((0, 511, 5, -X), exclusive=False) == [1, 1, 1, 1]


def test_a_soft_jet_beside_a_hard_hadron_has_no_label():
    assert label((0, 511, 5, 30 * X), (0, 411, 4, Y), exclusive=False) == [0, 4, 1, 1]


def test_partons_are_signed_by_the_heavy_hadron_or_else_by_the_hardest_parton():
    x, y = np.eye(3)[:2]
    events = [
        (5, [(-521, 5, 30 * x), (421, -521, 20 * x), (21, 0, 40 * x)], 5),  # a B- holds a b quark
        (5, [(511, -5, 30 * x), (-511, 511, 30 * x)], -5),  # before it mixes
        (5, [(5122, 5, 30 * x)], 5),
        (4, [(-411, -4, 30 * x), (421, 4, 3 * x)], -4),
        (4, [(443, 21, 30 * x)], 0),
        (1, [(-3, 23, 40 * x), (21, -3, 10 * x), (2, 23, 50 * y)], -3),
        (1, [(21, 25, 40 * x), (1, 21, 10 * x)], 21),
        (1, [(-15, 25, 40 * x)], -15),
        (1, [(2, 23, 50 * y)], 0),
    ]
    rows = [(event, *particle) for event, (_, particles, _) in enumerate(events) for particle in particles]
    flavour, _, expected = zip(*events, strict=True)
    jets = Jets(np.arange(10), np.tile([40.0, 0, 0, 41], (9, 1)), np.array(flavour))
    assert match_parton(jets, Generated(*map(np.array, zip(*rows, strict=True)))).tolist() == list(expected)
