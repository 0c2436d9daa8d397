"""The containers that users pass."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest

from nn_core import InputError, Model, Ragged, ops

JETS = ops.Input("jets", (ops.Variable("pt"), ops.Variable("eta")))
TRACKS = ops.Input("tracks", (ops.Variable("d0"), ops.Variable("z0")), sequence=True)
ROWS, SUMS = Model({"y": JETS}), Model({"y": ops.Pool(TRACKS, "sum")})
BOTH = Model({"y": ops.Concat((JETS, ops.Pool(TRACKS, "sum")))})

TABLE = [[1, 2], [3, 4], [5, 6]]
COLUMNS = {"eta": [2, 4, 6], "other": [0, 0, 0], "pt": [1, 3, 5]}
LISTS = [[[1, 2], [3, 4]], [], [[5, 6]]]
JAGGED = {"z0": [[2, 4], [], [6]], "d0": [[1, 3], [], [5]]}


@pytest.mark.parametrize(
    "data",
    [
        TABLE, np.array(TABLE, np.int8), np.asfortranarray(TABLE, np.float32), np.array(TABLE, ">f4"),
        np.repeat(np.float32(TABLE), 2, axis=1)[:, ::2], ak.Array(TABLE), {"jets": TABLE}, COLUMNS,
        pd.DataFrame(COLUMNS), pd.DataFrame(COLUMNS).to_records(), ak.Array(COLUMNS),
        {"jets": ak.Array(COLUMNS)},
    ],
)  # fmt: skip
def test_rows_in_any_container(data):
    np.testing.assert_array_equal(ROWS(data)["y"], np.float32(TABLE), strict=True)


@pytest.mark.parametrize(
    "data",
    [
        LISTS, ak.Array(LISTS), ak.to_regular(ak.Array(LISTS), axis=2), JAGGED, ak.Array(JAGGED),
        ak.zip(JAGGED), Ragged(TABLE, [0, 2, 2, 3]), Ragged([[9, 9], *TABLE, [9, 9]], np.int32([1, 3, 3, 4])),
        ak.zip({name: lists[::-1] + lists for name, lists in JAGGED.items()})[[2, 4, 5]],
    ],
)  # fmt: skip
def test_sequences_in_any_container(data):
    assert SUMS(data)["y"].tolist() == [[4, 6], [0, 0], [5, 6]]


def test_one_record_array_may_hold_every_input():
    expected = [[1, 2, 4, 6], [3, 4, 0, 0], [5, 6, 5, 6]]
    assert BOTH(ak.Array(COLUMNS | JAGGED))["y"].tolist() == expected
    assert BOTH(ak.Array(COLUMNS | {"tracks": ak.zip(JAGGED)}))["y"].tolist() == expected


def test_what_is_masked_becomes_nan_and_keeps_its_place():
    keep = [True, False, True]
    expected = [[1, 2], [np.nan] * 2, [5, 6]]
    np.testing.assert_array_equal(ROWS(ak.mask(ak.Array(COLUMNS), keep))["y"], expected)
    np.testing.assert_array_equal(ROWS(np.ma.masked_inside(np.float32(TABLE), 3, 4))["y"], expected)
    for sequences in (ak.zip(JAGGED), ak.Array(LISTS)):
        np.testing.assert_array_equal(SUMS(sequences.mask[keep])["y"], [[4, 6], [np.nan] * 2, [5, 6]])


def test_nothing_in_gives_nothing_out():
    assert BOTH({"jets": [], "tracks": []})["y"].shape == (0, 4)
    assert SUMS([[], []])["y"].tolist() == [[0, 0], [0, 0]]
    assert BOTH.one({"jets": [1, 2], "tracks": []})["y"].tolist() == [1, 2, 0, 0]


@pytest.mark.parametrize(
    "convert",
    [
        np.float32, np.float64, np.int64, list, lambda x: np.asfortranarray(x, np.float32),
        lambda x: np.array(x, ">f4"), lambda x: np.flip(np.flip(np.float64(x)).copy()), ak.Array,
    ],
)  # fmt: skip
def test_one_object_in_any_container(convert):
    assert BOTH.one({"jets": convert([7, 8]), "tracks": convert(TABLE)})["y"].tolist() == [7, 8, 9, 12]
    assert ROWS.one(convert([7, 8]))["y"].tolist() == [7, 8]


def test_one_object_by_variable_name():
    record = {"eta": 8, "pt": 7, "d0": [1, 3], "z0": [2, 4]}
    assert BOTH.one(record)["y"].tolist() == BOTH.one(ak.Record(record))["y"].tolist() == [7, 8, 4, 6]


def test_results_outlive_the_next_call():
    first = ROWS.one(np.float32([1, 2]))
    ROWS.one(np.float32([3, 4]))
    assert first["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "data", "message"),
    [
        (ROWS, np.ones((3, 5), np.float32), r"shape \(3, 5\); expected \(n, 2\)"),
        (ROWS, {"pt": [1]}, "lacks 'eta'"),
        (ROWS, {"pt": [1], "eta": [1, 2]}, "one number for every row"),
        (ROWS, [["a", "b"]], "not a regular array of numbers"),
        (SUMS, {"d0": [[1]], "z0": [[1, 2]]}, "differ in their lengths"),
        (SUMS, np.ones(3), "is a sequence"),
        (ROWS, {}, "found nothing, but neither"),
        (BOTH, TABLE, "several inputs"),
        (BOTH, {"jets": TABLE}, "neither 'tracks'"),
        (BOTH, {"jets": TABLE, "tracks": [[]]}, "number of objects"),
        (ROWS.one, np.ones(1, np.float32), r"one object has \(2,\)"),
        (ROWS.one, np.ones((1, 2), np.float32), r"one object has \(2,\)"),
        (SUMS.one, np.ones((2, 3), np.float32), r"expected \(steps, 2\)"),
        (BOTH.one, {"jets": np.ones(2)}, "neither 'tracks'"),
    ],
)
def test_a_mistake_is_named(call, data, message):
    with pytest.raises(InputError, match=message):
        call(data)


@pytest.mark.parametrize("offsets", [[0, 4], [-1, 2], [0, 2, 1], [], [0.0, 1.0]])
def test_offsets_that_leave_the_values_are_refused(offsets):
    with pytest.raises(InputError, match="offsets"):
        Ragged(TABLE, offsets)


def test_offsets_changed_afterwards_are_refused_too():
    data = Ragged(np.float32(TABLE), np.array([0, 3]))
    data.offsets[1] = 10**9
    with pytest.raises(InputError, match="offsets"):
        SUMS(data)
