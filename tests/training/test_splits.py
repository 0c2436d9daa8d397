import numpy as np
import pytest
from pydantic import ValidationError

from training.splits import Part, Split


@pytest.mark.parametrize("step", [1, 2, 1000, -7])
def test_fractions_hold_whatever_the_pattern_of_event_numbers(step):
    parts = Split(validation=0.2, test=0.1).parts(np.arange(100_000) * step)
    assert np.bincount(parts) / len(parts) == pytest.approx([0.7, 0.2, 0.1], abs=0.005)


def test_an_event_keeps_its_part_in_any_order_chunk_or_integer_type():
    events = np.random.default_rng(0).integers(0, 500, 5000)
    part_of = Split().parts(np.arange(500, dtype=np.uint32))
    assert np.array_equal(Split().parts(events), part_of[events])


def test_another_seed_gives_an_independent_split():
    first, second = (Split(test=0.5, seed=seed).parts(np.arange(50_000)) == Part.TEST for seed in (0, 1))
    assert np.mean(first & second) == pytest.approx(0.25, abs=0.01)


def test_a_test_fraction_of_zero_holds_nothing_back():
    assert Part.TEST not in Split(test=0).parts(np.arange(50_000))


def test_fractions_that_leave_nothing_to_train_on_are_refused():
    with pytest.raises(ValidationError, match="less than 1"):
        Split(validation=0.5, test=0.5)
