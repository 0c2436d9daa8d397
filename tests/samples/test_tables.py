import csv

import numpy as np
import pytest

from nn_core import InputError
from samples.io import numerals, tables
from samples.io.tables import CsvTable, write_csv

COLUMNS = {"run": ("fromrun",), "value": (), "name": ()}


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    chunks = list(CsvTable(tmp_path / "t.csv", COLUMNS).chunks(2))
    return [
        row
        for rows in chunks
        for row in zip(
            rows.integers("run").tolist(), rows.numbers("value").tolist(), rows.text("name"), strict=True
        )
    ]


@pytest.mark.parametrize(
    "text",
    [
        "run,value,name\n297050,1234.5,a\n297051,-0.25,b\n",
        "\ufeffRUN,Value,Name\r\n297050,1234.5,a\r\n297051,-0.25,b",
        "run,value,name\r297050,1234.5,a\r297051,-0.25,b\r",
        "run;value;name\n297050;1234,5;a\n297051;-0,25;b\n",
        "sep=;\nrun;value;name\n297.050;1.234,5;a\n297.051;\N{MINUS SIGN}0,25;b\n",
        'run,value,name\n"297,050","1,234.5",a\n"297,051",-2.5E-01,b\n',
        "name\tfrom_run\tvalue\na\t297050.0\t1 234.5\nb\t297051.0\t-.25\n",
        "Each run and its value by name,,\n,,\nrun,value,name,,\n\n297050,1234.5,a,,\n,,\n297051,-0.25,b\n\n",
        "#Data tag : 19v3\n#run,value,name\n297050,1234.5,a\n297051,-0.25,b\n#Summary:\n#1,2,3\n",
        ',run , value,name,run\n0, 297050 , "1234.5", a ,1\n,run,value,name,run\n1,297051,-0.25,b,1\n',
        "run  value  name\n297050  1234.5  a\n297051  -0.25  b\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [(297050, 1234.5, "a"), (297051, -0.25, "b")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("run,valeu,name\n1,2,a\n", "no column called value. Its header seems to be: run, valeu, name"),
        (
            "run;value;name\n1;1,234;a\n",
            "line 2: value is '1,234', whose comma could mark decimals or thousands",
        ),
        ("run;value;name\n1;1,5;a\n2;2.5;b\n", "line 3: value is '2.5', not a number like the others"),
        ("run,value,name\n1,2,a\n\n2.97E+05,2,a\n", "line 4: run is '2.97E\\+05', not a whole number"),
        ("run;value;name;more\n1;222.325;1,5;2.5\n", "line 2: value is '222.325', whose point could mark"),
        ("run,value,name\n1.000,2,a\n", "could be 1 or 1000"),
        ("run,value,name\n,2,a\n", "line 2: run is empty"),
        ("run,value,name\n1,2,5,a\n", "line 2: more than the header's 3 cells"),
        ('run,value,name\n1,2,"a\n2,3,b\n', "line 2: .* cut short, or has a stray quote"),
        ('run,value,name\n1,2,"a\n2,3,"b"\n3,4,c\n', "line 2: .* stray quote"),
        ("run,value,name\n1,2,a\n2,3", "line 3: it lacks cells. The file seems cut short"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_by_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        (["1;222.325;27,83"], 222325),
        (["1;222,325;27,83"], 222.325),
        (["1;222,325;27.83"], 222325),
        (["1;222.325;27.83"], 222.325),
        (["1;222.325;a"], 222.325),
        (["1;222.325;27", "2;222.326;27", "3;1.222.325;27"], 222325),
        (["1;222.325;27", "2;222.326;27", "3;222.327;27,5"], 222325),
        (["1;222.325;27,83", "2;222.326;27,83", "3;1222.3;27,83"], 222.325),
    ],
)
def test_the_whole_table_decides_what_a_column_leaves_open(tmp_path, rows, value):
    assert read(tmp_path, "\n".join(["run;value;name", *rows]))[0][1] == value


def test_empty_cells_are_nan_and_do_not_change_the_others():
    np.testing.assert_array_equal(numerals.reals(["1.234", "", "N/A", "1e3"]), [1.234, np.nan, np.nan, 1000])


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_LINE", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MB"):
        read(tmp_path, "run,value,name\n" + "1" * (2 << 20))


def test_names_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path):
    names = ["=1+1", "+x", "-x", "@SUM(A1)", "'=x", "a;=b", 'say "a, b"\nc', "#1", "-1.5"]
    write_csv(tmp_path / "t.csv", ["name", "run", "value"], [(name, 1, float("nan")) for name in names])
    with (tmp_path / "t.csv").open(newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert [cell for cell in cells if cell[0] in "=+-@"] == ["-1.5"]
    assert [row[2] for row in read(tmp_path, (tmp_path / "t.csv").read_text())] == names
