import json

import awkward as ak
import numpy as np
import pyarrow.parquet
import pytest
import uproot

from nn_core import InputError
from samples.io.writer import write_tree

TRACKS = ak.zip({"pt": ak.Array([[1.0, 2.0], [], [3.0]]), "hits": ak.Array([[7, 8], [], [9]])})
TABLE = {"entry": np.arange(3), "passed": np.array([True, False, True]), "Track": TRACKS}


def test_pieces_make_one_ttree_with_a_shared_counter_and_the_inputs(tmp_path):
    with write_tree(tmp_path / "a.root", "taus", separator="_", inputs=["in.root:tree"]) as out:
        for piece in (slice(0, 0), slice(0, 2), slice(2, 3)):
            out.append({name: values[piece] for name, values in TABLE.items()})
    with uproot.open(tmp_path / "a.root") as file:
        assert file.classname_of("taus") == "TTree"
        assert ak.to_list(file["taus"].arrays(how=dict)) == {
            "entry": [0, 1, 2],
            "passed": [True, False, True],
            "nTrack": [2, 0, 1],
            "Track_pt": [[1, 2], [], [3]],
            "Track_hits": [[7, 8], [], [9]],
        }
        assert json.loads(str(file["hltml"]))["inputs"] == ["in.root:tree"]


def test_parquet_is_plain_arrow(tmp_path):
    with write_tree(tmp_path / "a.parquet", "taus") as out:
        out.append({name: values[:0] for name, values in TABLE.items()})
        out.append(TABLE)
    table = pyarrow.parquet.read_table(tmp_path / "a.parquet")
    assert table.to_pylist() == ak.zip(TABLE, depth_limit=1).tolist()
    assert json.loads(table.schema.metadata[b"hltml"])["format_version"] == 2


@pytest.mark.parametrize("name", ["a.root", "a.parquet"])
def test_a_failure_leaves_the_earlier_output_and_nothing_else(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with (
        pytest.raises(InputError, match="only some of the inputs give passed"),
        write_tree(tmp_path / name, "t", overwrite=True) as out,
    ):
        out.append(TABLE)
        out.append({"entry": np.arange(3), "Track": TRACKS})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "earlier")]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.root or \.parquet"), write_tree(tmp_path / "a.csv", "t"):
        pass
