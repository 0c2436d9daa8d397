import json

import numpy as np
import pytest

from nn_core import InputError
from samples.dqm.lumi_json import read_dcs, read_lumi_json
from samples.dqm.luminosity import read_luminosity

BRILCALC = """#Data tag : 23v1 , Norm tag: None
#run:fill,ls,time,beamstatus,E(GeV),delivered({unit}),recorded({unit}),avgpu,source
7:1615,20:20,03/14/11 03:15:06,STABLE BEAMS,3500,4.0,3.0,3.5,hfoc
7:1615,19:0,03/14/11 03:14:43,STABLE BEAMS,3500,4.0,-0.001,3.4,hfoc
#Summary:
#nfill,nrun,nls,ncms,totdelivered({unit}),totrecorded({unit})
#1,1,2,1,8.0,3.0
"""


def read(tmp_path, text, reader=read_lumi_json):
    (path := tmp_path / "input.txt").write_text(text, encoding="utf-8")
    return reader(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\ufeff{"7": [[5, 9], [1, 6]],\r\n " 7": [["20", 21.0]], "8": []}', [(7, 1, 9), (7, 20, 21)]),
        ('{"7": [[-1]], "8": [[3, 0]]}', [(7, 1, 268_435_455), (8, 3, 268_435_455)]),
        ("{}", []),
    ],
)
def test_lumi_json_as_people_write_it(tmp_path, text, expected):
    assert list(read(tmp_path, text).ranges()) == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"7": [1, 5]}',
        '{"7": [[5, 1]]}',
        '{"7": [[1, 2.5]]}',
        '{"7": [[true, 2]]}',
        '{"a": []}',
        "[]",
        "",
        "[" * 10**5,
    ],
    ids=range(8),
)
def test_what_is_not_a_lumi_json_is_refused_with_its_name(tmp_path, text):
    with pytest.raises(InputError, match=r"input\.txt"):
        read(tmp_path, text)


def test_the_counts_of_the_official_2017_files(reference_data):
    prompt, ul, dcs = (
        read_lumi_json(reference_data / f"lumi/{name}.txt")
        for name in ("golden_2017_prompt", "golden_2017_ul", "dcs_2017")
    )
    assert [(len(s.runs), len(s)) for s in (prompt, ul, dcs)] == [
        (471, 206_633),
        (457, 206_287),
        (1016, 276_928),
    ]
    assert (len(ul - prompt), len(prompt - ul), len(ul - dcs)) == (409, 755, 2)


@pytest.mark.parametrize(("unit", "factor"), [("/ub", 1), ("/pb", 1e6), ("hz/ub", 23.31)])
def test_brilcalc_in_its_units(tmp_path, unit, factor):
    recorded, pileup = read(tmp_path, BRILCALC.format(unit=unit), read_luminosity).at([7, 7, 8], [19, 20, 20])
    np.testing.assert_allclose(recorded, [0, 3 * factor, np.nan], rtol=1e-3)
    np.testing.assert_array_equal(pileup, [3.4, 3.5, np.nan])


def test_conflicting_luminosities_are_refused(tmp_path):
    with pytest.raises(InputError, match="run 7, lumisection 20 has two"):
        read(tmp_path, BRILCALC.format(unit="/ub").replace("19:0", "20:20"), read_luminosity)


def test_luminosity_from_a_spreadsheet_with_decimal_commas_keeps_its_thousands(tmp_path):
    (tmp_path / "lumi.csv").write_text("#run:fill;ls;recorded(/ub);avgpu\n900121:0;1:1;222.325;27,83\n")
    assert read_luminosity(tmp_path / "lumi.csv").recorded.tolist() == [222325]


OMS = {
    "run_number": [7, 7, 7],
    "lumisection_number": [1, 2, 3],
    "recorded_lumi_per_lumisection": [0.25, None, -1e-9],
    "pileup": [50, 49, -999],
    "prescale_index": [3, 3, 4],
    "bpix_ready": [True, True, None],
    "cms_active": [False, True, True],
    "castor_ready": [False] * 3,
}
ROWS = [dict(zip(OMS, row, strict=True)) for row in zip(*OMS.values(), strict=True)]


@pytest.mark.parametrize("form", [OMS, ROWS, {"data": [{"id": "x", "attributes": row} for row in ROWS]}])
def test_oms_gives_luminosity_prescales_and_dcs_bits(tmp_path, form):
    found = read(tmp_path, "\ufeff" + json.dumps(form, indent=1), read_luminosity)
    np.testing.assert_array_equal(found.at(7, [1, 2, 3]), [[250_000, np.nan, 0], [50, 49, np.nan]])
    assert found.prescale_at(7, [2, 3]).tolist() == [3, 4]
    assert list(read(tmp_path, json.dumps(form), read_dcs).ranges()) == [(7, 2, 2)]


@pytest.mark.parametrize(
    ("text", "reader", "message"),
    [
        (json.dumps(OMS)[:-9], read_dcs, "not valid JSON"),
        (json.dumps(OMS | {"pileup": [1]}), read_luminosity, "different lengths"),
        (json.dumps(OMS | {"pileup": ["a"] * 3}), read_luminosity, "pileup is not a list of numbers"),
        (json.dumps(OMS).replace("bpix", "zdc"), read_dcs, "no DCS bits"),
        (json.dumps(OMS).replace("_per_lumisection", ""), read_luminosity, "lacks OMS's field"),
        ('{"name": 3}', read_dcs, "expected the lumisections of OMS"),
    ],
)
def test_faults_in_an_oms_file_are_named(tmp_path, text, reader, message):
    with pytest.raises(InputError, match=rf"input\.txt.*{message}"):
        read(tmp_path, text, reader)


def test_a_real_run_of_oms(reference_data):
    path = reference_data / "lumi/oms_one_run_2024.json"
    active = [i + 1 for i, on in enumerate(json.loads(path.read_text())["cms_active"]) if on]
    assert list(read_dcs(path).ranges()) == [(381067, active[0], active[-1])]
    assert read_luminosity(path).at(381067, [1])[0] == pytest.approx(435_011.531)
