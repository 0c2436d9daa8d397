import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from nn_core import InputError
from samples.dqm import arrow, dqmio
from samples.dqm.files import inspect, read_histograms
from samples.dqm.settings import InputSettings

MAP = [[1, 2, 3], [4, 5, 6]]  # Two rows of y, three columns of x.
DIALS = {"dataset": "/ZeroBias/Run2023C-PromptReco-v1/DQMIO", "me": "A/map", "run_number": 7, "ls_number": 2}
DIALS |= {"x_min": 0.0, "x_max": 3.0, "x_bin": 3.0, "y_min": -1.0, "y_max": 1.0, "y_bin": 2.0, "data": MAP}
OLD = {
    "fromrun": 7,
    "fromlumi": 2,
    "hname": "map",
    "Xmax": 3,
    "Xmin": 0,
    "Xbins": 3,
    "Ymax": 1,
    "Ymin": -1,
    "Ybins": 2,
}
HEADER = "fromrun,fromlumi,hname,fromrun,fromlumi,histo,entries,Xmax,Xmin,Xbins\n"


def written(path, row):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps({"next": None, "results": [row]}))
    else:
        pd.DataFrame([row]).to_csv(path)
    return path


def read_text(tmp_path, text, **settings):
    (path := tmp_path / "h.txt").write_text(text, encoding="utf-8")
    return list(read_histograms(path, InputSettings(**settings)))


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("dials.parquet", DIALS),
        ("dials.json", DIALS),
        ("dials.csv", DIALS),
        ("dials_numpy.csv", DIALS | {"data": "[array([1., 2., 3.])\n array([4., 5., 6.])]"}),
        ("dqmiotools.parquet", OLD | {"histo": [1, 4, 2, 5, 3, 6]}),
        ("flow.csv", OLD | {"histo": np.pad(MAP, 1, constant_values=9).ravel().tolist()}),
        ("text.parquet", OLD | {"histo": str(np.pad(MAP, 1).ravel().tolist())}),
    ],
)
def test_every_form_of_a_map_has_x_fastest(tmp_path, name, row):
    (found,) = read_histograms(written(tmp_path / name, row))
    assert found.name == ("ZeroBias:A/map" if "me" in row else "map")
    assert (found.run.tolist(), found.lumi.tolist(), found.counts.tolist()) == (
        [7],
        [2],
        [[1, 2, 3, 4, 5, 6]],
    )
    assert str(found.binning) == "3 bins from 0 to 3 by 2 bins from -1 to 1"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + '7,2,a + b,7,2,"[9, 1, 2, 3, 9]",24,3.0,0.0,3\n',
        HEADER + '7,2,a + b,7,2,"[1, 2, 3]",24,3.0,0.0,3\n7,0,a + b,7,0,"[5, 5, 5]",15,3.0,0.0,3\n',
        HEADER + "7.0,2.0,a + b,7,2,[ 1.  2.  3.e+00 ],6,3,0,3.0\n",
        "\ufeffExport\r\nRUN;LS;ME;Data;X_MIN;X_MAX;X_BIN\r\n\r\n7;2;a + b;[1,2,3];0,0;3,0;3\r\n;;;;;;\r\n",
        "run,lumi,hname,Xbins,Xmin,Xmax,bin_0,bin_1,bin_2,bin_3,bin_4\n7,2,a + b,3,0,3,9,1,2,3,9\n",
    ],
)
def test_saved_forms_of_a_csv_give_the_same_histogram(tmp_path, text):
    (found,) = read_text(tmp_path, text)
    assert (found.name, found.run.tolist(), found.lumi.tolist()) == ("a + b", [7], [2])
    assert (found.counts.tolist(), str(found.binning)) == ([[1, 2, 3]], "3 bins from 0 to 3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            HEADER + '7,2,a,7,2,"[1, 2, 3, 4]",6,3,0,3\n',
            "'a' in run 7, lumisection 2: found 4 values; expected 3",
        ),
        (HEADER + '7,2,a,7,2,"[1, ..., 3]",6,3,0,3\n', "line 2: NumPy shortened"),
        (HEADER + '7,2,a,7,2,"[1, x, 3]",6,3,0,3\n', "line 2: .* 'x'"),
        (HEADER + '7,2,a,7,2,"[1, 2', "cut short"),
        (HEADER + '7,2,a,7,2,"[1]",6,3,0,3000000000\n', "limit of 1,000,000 bins"),
        (HEADER + '7,-2,a,7,2,"[1]",6,3,0,1\n', "lumisection -2"),
        ("run,hname,histo\n7,a,[1]\n", "lacks the column lumi"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"h\.txt.*{message}"):
        read_text(tmp_path, text)


def test_a_spreadsheets_thousands_marks_and_spaces_do_not_change_a_histogram(tmp_path):
    found = read_text(tmp_path, "run;lumi;hname;bin_0;bin_1\n7;2;a\xa0b;1.200;3\n7;3;a b;4.500;6\n")
    assert [(h.name, row) for h in found for row in h.counts.tolist()] == [
        ("a b", [1200, 3]),
        ("a b", [4500, 6]),
    ]


def test_dqmio_entries_are_parsed_with_or_without_a_class_header():
    x, y = np.linspace(-1, 2, 4), np.linspace(5, 7, 3)
    one = uproot.to_writable((np.array([7.0, 8, 9]), x)).serialize()
    two = uproot.to_writable((np.array(MAP, float).T, x, y)).serialize()
    for data in (one[dqmio.HEADER :], b"\x04TH1D\x00" + one):
        found = dqmio._parse(data, 0, "TH1Ds")
        assert (found.axes[:3], found.contents.tolist()) == ((3, -1, 2), [0, 7, 8, 9, 0])
    found = dqmio._parse(b"\x04TH2D\x00" + two, 0, "TH2Ds")
    assert (found.axes, found.contents.tolist()) == ((3, -1, 2, 2, 5, 7), np.pad(MAP, 1).ravel().tolist())


def test_dqmio_profiles_hold_means_and_add_up_by_their_entries():
    def profile(means, entries):
        axes = [
            uproot.writing.identify.to_TAxis(name, "", bins, 0, bins) for name, bins in (("x", 3), ("y", 2))
        ]
        weights, nothing = np.pad(np.full((2, 3), float(entries)), 1).ravel(), np.zeros(0)
        sums = np.pad(means, 1).ravel() * weights
        made = uproot.writing.identify.to_TProfile2D(
            "p", "", sums, *[0.0] * 10, nothing, weights, nothing, *axes
        )
        return dqmio._parse(b"\x0aTProfile2D\x00" + made.serialize(), 0, "TProfile2Ds")

    one, other = profile(MAP, 3), profile(5 * np.array(MAP), 1)
    assert one.contents.tolist() == np.pad(MAP, 1).ravel().tolist()
    assert one.plus(other, ("p", 1, 1)).contents.tolist() == (2 * one.contents).tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("metype", "values", "read"), [(10, 20, 1), (11, 20, 1), (12, 20, 1), (10, 60, 0), (9, 20, 0)]
)
def test_profiles_and_integer_histograms_are_read_and_solids_are_not(tmp_path, suffix, metype, values, read):
    path = written(tmp_path / f"h.{suffix}", OLD | {"metype": metype, "histo": [1] * values})
    assert len(list(read_histograms(path))) == read


def test_settings_choose_histograms_and_name_the_dataset(tmp_path):
    text = HEADER + "".join(f"7,2,{name},7,2,[1],1,1,0,1\n" for name in ("a1", "a2", "b1"))
    found = read_text(tmp_path, text, include="a*", exclude=["*2"], datasets={"JetHT": "*/h.txt"})
    assert [item.name for item in found] == ["JetHT:a1"]


def test_parquet_is_read_in_bounded_pieces_that_lose_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "PIECE_VALUES", 100)
    monkeypatch.setattr(arrow, "BLOCK_VALUES", 30)
    rows = [DIALS | {"me": f"m{i % 3}", "ls_number": i + 1, "data": [[i] * 3] * 2} for i in range(100)]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "h.parquet", row_group_size=11)
    assert len(inspect(str(path), InputSettings())) > 3
    found = list(read_histograms(path))
    assert max(map(len, found)) <= 5
    seen = [(h.name, lumi, counts[0]) for h in found for lumi, counts in zip(h.lumi, h.counts, strict=True)]
    assert sorted(seen) == sorted((f"ZeroBias:m{i % 3}", i + 1, i) for i in range(100))


def test_a_truncated_parquet_file_and_a_legacy_dqm_file_are_refused(tmp_path):
    path = written(tmp_path / "h.parquet", DIALS)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"h\.parquet: cannot read"):
        list(read_histograms(path))
    with uproot.recreate(tmp_path / "DQM.root") as file:
        file["DQMData/Run 1/h"] = np.histogram([1.0])
    with pytest.raises(InputError, match="legacy DQM file"):
        list(read_histograms(tmp_path / "DQM.root"))


def test_a_run_table_never_takes_its_labels_or_its_index_as_values(tmp_path):
    (path := tmp_path / "t.csv").write_text(",Run,in_golden,era,a/b,c\n0,5,1,B,1.5,\n1,6,0,B,2.5,3\n")
    table = inspect(str(path), InputSettings())
    assert (table.names, table.golden.runs) == (("a/b", "c"), [5])
    np.testing.assert_array_equal(table.at([6, 5, 9], ["c"]), [[3], [np.nan], [np.nan]])


def test_dqmio_matches_the_csv_that_it_was_written_from(reference_data):
    frame = pd.read_csv(reference_data / "dqm/pixel_charge_2017.csv").set_index(["fromrun", "fromlumi"])
    path = reference_data / "dqm/formats/dqmio_layout.root"
    found = {item.name: item for item in read_histograms(path)}
    charge = found["PixelPhase1/Tracks/PXBarrel/chargeInner_PXLayer_1"]
    assert (len(charge), str(charge.binning)) == (168, "100 bins from 0 to 80000")
    expected = [json.loads(frame.histo[key])[1:-1] for key in zip(charge.run, charge.lumi, strict=True)]
    np.testing.assert_array_equal(charge.counts, expected)
    with uproot.open(path) as file:
        maps = [item.values().T.ravel() for item in file["TH2Fs/Value"].array(library="np")]
    np.testing.assert_array_equal(found["MadeUp/map"].counts, maps)
    assert str(found["MadeUp/map"].binning) == "3 bins from 0 to 3 by 2 bins from 0 to 2"


@pytest.mark.parametrize(
    ("name", "rows", "entries"),
    [
        ("csv2017_ChargeInnerLayer4_1hist_ex1.csv", 1, 60_717),
        ("Run2023C_1d_charge_PXLayer_1.parquet", 45, 0),
        ("Run2023C_2d_zphi_PXLayer_1.parquet", 5, 486_873),
    ],
)
def test_real_files_are_read(reference_data, name, rows, entries):
    (found,) = read_histograms(reference_data / "dqm/formats" / name)
    assert (len(found), found.counts[0].sum()) == (rows, entries)
    if found.binning.y:  # The barrel is a ring, 54 cm long: it fills all of phi and less than half of z.
        filled = found.counts.sum(axis=0).reshape(200, 300) > 0
        assert filled.any(axis=1).mean() > 0.9 > 0.5 > filled.any(axis=0).mean()


def test_tracker_maps_are_read(reference_data):
    path = reference_data / "dqm/formats/dials_2d_profiles.csv"
    entries = pd.read_csv(path).set_index("hname")["entries"].to_dict()
    assert {item.name: item.counts.sum() for item in read_histograms(path)} == entries


def test_dqmio_records_that_share_a_lumisection_are_added_up(reference_data, tmp_path, monkeypatch):
    path, copy = reference_data / "dqm/formats/dqmio_layout.root", tmp_path / "copy.root"
    copy.write_bytes(path.read_bytes())
    settings, index = InputSettings(include="*chargeInner*"), dqmio._index
    (whole,) = read_histograms(path, settings)

    def renumbered(change):
        """As if jobs had written other lumisection numbers; `change` gets them and whether it is the copy."""

        def edited(directory):
            found = index(directory)
            return found | {
                "Lumi": change(found["Lumi"], "copy" in directory.file.file_path) * (found["Lumi"] > 0)
            }

        monkeypatch.setattr(dqmio, "_index", edited)

    def read(*files):
        rows = [pair for h in read_histograms(files, settings) for pair in zip(h.keys, h.counts, strict=True)]
        assert len(dict(rows)) == len(rows)
        return dict(rows)

    last = whole.lumi.max()
    np.testing.assert_array_equal(sum(read(path, copy).values()), whole.counts.sum(axis=0))
    renumbered(lambda lumi, _: (lumi + 1) // 2)
    halves = read(path)
    assert len(halves) < 0.6 * len(whole)
    np.testing.assert_array_equal(sum(halves.values()), whole.counts.sum(axis=0))
    renumbered(
        lambda lumi, second: (
            lumi + second * (last - whole.lumi[whole.run == whole.run[whole.lumi.argmax()]].min())
        )
    )
    joined = read(path, copy)
    assert len(joined) == 2 * len(whole) - 1
    np.testing.assert_array_equal(sum(joined.values()), 2 * whole.counts.sum(axis=0))
    renumbered(lambda lumi, second: lumi + second)
    with pytest.raises(InputError, match="Keep one processing"):
        read(path, copy)


def test_a_sentinel_in_a_run_table_is_no_value(tmp_path):
    (path := tmp_path / "t.csv").write_text("run,x\n5,-99\n6,-98\n7,3.4028235e38\n")
    np.testing.assert_array_equal(inspect(str(path), InputSettings()).values[:, 0], [np.nan, -98, np.nan])
