import json
import operator
import pickle

import numpy as np
import pytest

from datacert import LumiSet
from nn_core import InputError


def members(lumiset):
    return {(run, lumi) for run, first, last in lumiset.ranges() for lumi in range(first, last + 1)}


def random_ranges(rng):
    firsts = rng.integers(1, 30, rng.integers(0, 8)).tolist()
    return [(int(rng.integers(1, 4)), first, first + int(rng.integers(0, 6))) for first in firsts]


@pytest.mark.parametrize("operation", [operator.and_, operator.or_, operator.sub])
def test_operations_agree_with_python_sets(operation):
    rng = np.random.default_rng(1)
    for _ in range(200):
        a, b = random_ranges(rng), random_ranges(rng)
        expected = operation(
            *({(run, i) for run, lo, hi in side for i in range(lo, hi + 1)} for side in (a, b))
        )
        result = operation(LumiSet.of_ranges(a), LumiSet.of_ranges(b))
        assert members(result) == expected
        assert len(result) == len(expected)
        assert result == LumiSet.of_lumisections([run for run, _ in expected], [lumi for _, lumi in expected])


def test_unsorted_overlapping_and_adjacent_ranges_are_merged():
    merged = LumiSet.of({"10": [[8, 9], [1, 3], [2, 5], [6, 6]], "9": [[4, 4]]})
    assert merged.to_json() == '{"9": [[4, 4]],\n "10": [[1, 6], [8, 9]]}\n'


def test_whole_runs_cost_nothing():
    year = LumiSet.whole_runs(range(1, 20_001)) - LumiSet.of({7: [[5, 6]]})
    assert len(year) == 20_000 * 268_435_455 - 2
    assert json.loads(year.to_json())["7"] == [[1, 4], [7, 268_435_455]]


def test_the_last_lumisection_of_a_run_does_not_join_the_next_run():
    both = LumiSet.of({1: [[5, 2**32 - 1]], 2: [[1, 3]]})
    assert list(both.ranges()) == [(1, 5, 2**32 - 1), (2, 1, 3)]


def test_membership_needs_both_run_and_lumisection():
    lumiset = pickle.loads(pickle.dumps(LumiSet.of({1: [[2, 3]]})))
    assert lumiset.contains([1, 1, 1, 1, 2], [1, 2, 3, 4, 2]).tolist() == [False, True, True, False, False]
    assert not LumiSet().contains([1], [1]).any()


@pytest.mark.parametrize("runs", [{1: [[5, 4]]}, {1: [[1, 2**32]]}, {-1: [[1, 2]]}, {10**20: [[1, 2]]}])
def test_impossible_ranges_are_refused(runs):
    with pytest.raises(InputError, match="run"):
        LumiSet.of(runs)
