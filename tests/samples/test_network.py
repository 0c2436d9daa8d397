"""Files on a server of our own that fails as real ones do."""

import http.server
import threading
from functools import partialmethod

import numpy as np
import pytest
import uproot

from nn_core import InputError
from nn_core.errors import Error
from samples.dqm.files import read_histograms
from samples.io import network
from samples.io.fields import Field
from samples.io.reader import find_chunks
from samples.simulation.dqm.writer import write_parquet
from support.dqm import peak

VALUES = np.arange(1000.0)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self, body=True):
        server, path = self.server, self.server.folder / self.path.lstrip("/")
        server.requests += 1
        fault = server.fault(server.requests)
        if isinstance(fault, int) or not path.exists():
            return self.send_error(fault or 404)
        content, ranged = path.read_bytes(), "Range" in self.headers and fault != "no ranges"
        if ranged:
            first, _, last = self.headers["Range"].removeprefix("bytes=").partition("-")
            content = content[int(first) : int(last or len(content)) + 1]
        self.send_response(206 if ranged else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2 if fault == "dropped" else None] if body else b"")

    do_HEAD = partialmethod(do_GET, body=False)

    def log_message(self, *_):
        pass


def write(path, values):
    with uproot.recreate(path) as file:
        file.mktree("tree", {"x": values})


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "RETRY_SECONDS", (0, 0, 0))
    write(tmp_path / "a.root", VALUES)
    with write_parquet(tmp_path / "a.parquet") as append:
        append([peak()])
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests, server.fault = tmp_path, 0, lambda request: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def read(url):
    if url.endswith(".parquet"):
        return np.concatenate([part.counts for part in read_histograms(url)])
    return np.concatenate([chunk.read([Field("x")])["x"].values for chunk in find_chunks(url, entries=300)])


@pytest.mark.parametrize("fault", [None, 503, 429, "dropped"])
@pytest.mark.parametrize(("name", "expected"), [("a.root", VALUES), ("a.parquet", peak().counts)])
def test_a_passing_fault_changes_nothing(server, fault, name, expected):
    server.fault = lambda request: fault if request % 5 in (1, 2) else None
    np.testing.assert_array_equal(read(f"{server.url}/{name}"), expected)


@pytest.mark.parametrize("name", ["a.root", "a.parquet"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (503, "its server answered 503 Service Unavailable, in 4 tries"),
        (403, "its server answered 403 Forbidden"),
        (404, "its server has no such file"),
    ],
)
def test_a_lasting_fault_is_blamed_on_the_server(server, fault, message, name):
    server.fault = lambda request: fault
    with pytest.raises(Error, match=message) as refusal:
        read(f"{server.url}/{name}")
    assert "damaged" not in str(refusal.value)


def test_a_server_without_ranges_is_named_as_the_cause(server):
    server.fault = lambda request: "no ranges"
    with pytest.raises(InputError, match=r"no HTTP range requests\)\. Download it first"):
        read(f"{server.url}/a.root")


def test_a_server_that_goes_away_during_a_job_is_blamed(server):
    first, second = find_chunks(f"{server.url}/a.root:tree", entries=500)
    first.read([Field("x")])
    server.fault = lambda request: 502
    with pytest.raises(Error, match="502 Bad Gateway"):
        second.read([Field("x")])


def test_a_file_that_is_replaced_on_its_server_is_noticed(server):
    first, second = find_chunks(f"{server.url}/a.root", entries=500)
    first.read([Field("x")])
    write(server.folder / "a.root", -VALUES)
    with pytest.raises(InputError, match="changed while the job was running"):
        second.read([Field("x")])
