from dataclasses import replace

import numpy as np
import pytest

import nn_core
from nn_core import InputError, Model, OnnxRuntime, Ragged, ops
from nn_core.stats.requirements import Requirement, guarded, met
from nn_core.stats.values import Domain, require_possible, require_varied, wrapped

FRACTION, ANY = Domain(0, 1), Domain()
LARGEST = np.finfo(np.float32).max


def engines(model):
    return model, OnnxRuntime(model), lambda data: nn_core.reference(model, data)


@pytest.mark.parametrize(
    ("domain", "allowed", "refused"),
    [
        (FRACTION, [0, -0.0, 0.3, 1], [-1e-6, 1.0000001, -1111, np.nan, np.inf]),
        (ANY, [0, -998.9999, -1111.0002, 999, 1e29], [-999, -1111, -99, LARGEST, -np.inf]),
        (replace(FRACTION, expected=(-1111,)), [-1111, 1], [-999, -1111.0002, -1]),
        (replace(ANY, expected=(-1111,)), [-1111, -2000], [-999]),
    ],
)
def test_a_domain_is_the_same_in_numpy_and_in_every_engine(domain, allowed, refused):
    x = ops.Input("x", (ops.Variable("other"), ops.Variable("a")))
    values = np.array([*allowed, *refused], np.float32)
    expected = np.arange(len(values)) < len(allowed)
    assert np.array_equal(domain.allows(values), expected)
    model = Model({"y": guarded(ops.Constant.of(7), Requirement({x: {"a": domain}}))})
    for engine in engines(model):
        found = engine(np.c_[np.full(len(values), np.nan), values])["y"][:, 0]
        np.testing.assert_array_equal(found, np.where(expected, 7, np.nan))


def test_a_sequence_meets_a_requirement_if_each_of_its_steps_does():
    steps = ops.Input("s", (ops.Variable("a"), ops.Variable("b", low=-3, high=3)), sequence=True)
    both = {steps: {"a": FRACTION, "b": ANY}}
    needs = [Requirement(both), Requirement(both, (steps,)), Requirement({steps: {"a": FRACTION}})]
    lists = [
        [[0, -500], [1, 9]],
        [],
        [[0.5, 0], [1.001, 0]],
        [[0, -999]],
        [[0, np.nan], [0, 0]],
        [[-np.inf, 0]],
    ]
    data = Ragged([step for one in lists for step in one], np.cumsum([0, *map(len, lists)]))
    for engine in engines(Model({"y": met(needs)})):
        assert engine(data)["y"].T.tolist() == [[1, 1, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0], [1, 1, 0, 1, 1, 0]]


def test_far_out_is_beyond_the_width_of_the_range_or_below_half_a_threshold():
    values = np.array([9, 11, 500, 1900, 2100, -999, np.nan, np.inf])
    assert ANY.far_out(values, 20, 1000).tolist() == [0, 4]
    assert ANY.far_out(values, 0, 1000).tolist() == [4]
    assert ANY.far_out(values, -1111, 100).tolist() == [2, 3, 4]
    assert ANY.far_out(values, None, None).tolist() == []


def test_the_training_range_leaves_out_what_was_not_measured():
    values = np.array([-1111, 0.25, np.nan, 0.5, 7], np.float32)
    assert (FRACTION.range_of(values), FRACTION.sentinels_in(values)) == ((0.25, 0.5), (-1111,))


def test_a_mostly_impossible_column_is_refused_by_name_and_a_few_bad_values_are_not():
    good = np.random.default_rng(0).random(5000)
    for bad in (np.r_[0.5, np.full(4999, -1111)], 100 * good, np.where(good < 0.8, 0, 100 * good)):
        with pytest.raises(InputError, match=r"share is impossible.* 0 to 1\. Mend it"):
            require_possible("share", bad, FRACTION, "Mend it.")
    for fine in (np.where(good < 0.3, np.nan, good), np.full(99, -1.0), np.r_[-1, np.zeros(500)]):
        require_possible("share", fine, FRACTION, "")


def test_a_constant_column_is_refused_by_name():
    nearly = np.r_[3.0, np.zeros(499)]
    with pytest.raises(InputError, match="width is 0 in 499 of 500"):
        require_varied("width", nearly, "")
    require_varied("flag", nearly, "", share=1)
    require_varied("width", np.zeros(99), "")


def test_angles_are_wrapped_and_sentinels_are_not():
    found = wrapped(np.array([0.1, 2 * np.pi - 0.1, 0.2 - 2 * np.pi, -999, np.nan], np.float32))
    np.testing.assert_allclose(found, [0.1, -0.1, 0.2, -999, np.nan], atol=1e-6)
