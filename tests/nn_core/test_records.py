"""The reader of awkward layouts, against awkward's own functions."""

import awkward as ak
import numpy as np
import pytest

from nn_core.runtime import records


def events():
    rng = np.random.default_rng(0)
    taus, tracks = rng.integers(4, size=30), rng.integers(5, size=100)
    inner = ak.unflatten(ak.zip({"d0": rng.normal(size=tracks.sum())}), tracks)
    tau = ak.zip({"pt": rng.random(100, np.float32), "tracks": inner}, depth_limit=1)[: taus.sum()]
    fields = {"run": np.arange(30), "cov": rng.random((30, 3)), "tau": ak.unflatten(tau, taus)}
    return ak.zip(fields, depth_limit=1)


def with_taus(array, choose):
    return ak.with_field(array, choose(array.tau), "tau")


VIEWS = {
    "whole": lambda a: a,
    "nothing": lambda a: a[:0],
    "a slice": lambda a: a[7:19],
    "a stride": lambda a: a[25:3:-2],
    "picked twice": lambda a: a[[5, 5, 29, 0, 11]][[4, 0, 2]],
    "a cut on taus": lambda a: with_taus(a[3:], lambda tau: tau[tau.pt > 0.4]),
    "the first two": lambda a: with_taus(a, lambda tau: tau[:, :2]),
    "masked events": lambda a: a.mask[a.run % 3 > 0][2:],
    "masked taus": lambda a: with_taus(a, lambda tau: tau.mask[tau.pt > 0.4])[4:],
    "padded": lambda a: with_taus(a, lambda tau: ak.pad_none(tau, 2, clip=True))[[3, 1]],
    "from arrow": lambda a: ak.from_arrow(ak.to_arrow(a))[5:],
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_view_gives_the_numbers_and_lists_that_awkward_finds(view):
    array = VIEWS[view](events())
    wanted = records.paths(array)
    assert set(wanted) == {("run",), ("cov",), ("tau", "pt"), ("tau", "tracks", "d0")}
    for path, found in records.read(array, wanted).items():
        expected, flat = array[path], found.flat()
        if path == ("cov",) and view == "masked events":  # A missing row of fixed size keeps its place.
            expected = ak.fill_none(expected, [None] * 3, axis=0)
        for offsets in flat.offsets:
            assert np.diff(offsets).tolist() == ak.fill_none(ak.num(expected), 0).tolist()
            assert offsets[0] == 0
            expected = ak.flatten(expected)
        assert flat.values.tolist() == expected.tolist()


def test_only_the_fields_that_are_asked_for_are_loaded():
    form, length, buffers = ak.to_buffers(events())
    loaded = []
    lazy = {key: lambda key=key: loaded.append(key) or buffers[key] for key in buffers}
    array = ak.from_buffers(form, length, lazy)
    assert len(records.paths(array)) == 4
    assert records.read(array, (("run",),))["run",].values.tolist() == list(range(30))
    assert len(loaded) == 1


def test_columns_become_records_in_lists():
    made = records.zipped({"a": np.arange(3), "b": np.array([True, False, True])}, [[0, 0, 2], [0, 1, 3]])
    assert made.tolist() == [[], [[{"a": 0, "b": True}], [{"a": 1, "b": False}, {"a": 2, "b": True}]]]
