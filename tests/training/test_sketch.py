import numpy as np

from nn_core import Ragged
from training.sketch import SIZE, Sketch, object_keys


def objects(seed, count):
    return np.random.default_rng(seed).exponential(30, (count, 5)).astype(np.float32)


def keys(values, first_event=0):
    return object_keys([values], first_event + np.arange(len(values)))


def test_a_skim_is_found_and_independent_objects_are_not():
    trained = objects(0, 200_000)
    sketch = Sketch.decode(Sketch.of([keys(trained)]).encode())
    assert len(sketch.keys) == SIZE
    looked_up, same, renumbered = sketch.look_up(keys(trained)[::100])
    assert (same, renumbered) == (looked_up, 0)
    assert 20 < same < 65  # 2,000 objects, of which 4,096 in 200,000 are kept
    assert sketch.look_up(keys(objects(1, 200_000)))[1:].tolist() == [0, 0]


def test_renumbered_objects_are_found_as_such():
    trained = objects(0, 50_000)
    sketch = Sketch.of([keys(trained)])
    looked_up, same, renumbered = sketch.look_up(keys(trained[:500], first_event=7))
    assert same == 0
    assert renumbered == looked_up > sketch.by_chance(looked_up)


def test_the_smallest_file_of_a_large_training_is_found():
    small = keys(objects(1, 3))
    assert Sketch.of([keys(objects(0, 200_000)), small]).look_up(small)[1] == 1


def test_other_units_and_back_keep_the_keys():
    values = objects(0, 1000)
    assert np.mean(keys(values / np.float32(1000) * np.float32(1000)) == keys(values)) > 0.99


def test_a_sequence_counts_with_its_values_but_not_its_order():
    steps, event = objects(0, 3), np.zeros(2, int)
    given, turned, shorter = (
        object_keys([Ragged(steps[rows], [0, 0, len(rows)])], event)
        for rows in ([0, 1, 2], [2, 0, 1], [0, 1])
    )
    assert given.tolist() == turned.tolist()
    assert (given == shorter).tolist() == [True, False]


def test_coarse_objects_that_repeat_by_chance_are_no_copy():
    trained, fresh = (np.round(objects(seed, 3000)[:, :2]) for seed in (0, 1))
    sketch = Sketch.of([keys(trained)])
    looked_up, _, renumbered = sketch.look_up(keys(fresh))
    assert 500 < renumbered < sketch.by_chance(looked_up)
