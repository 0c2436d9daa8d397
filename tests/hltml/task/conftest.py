import pytest

import hltml
from support.ntuples import nano, task


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """Training events, independent ones, a task file and its model."""
    folder = tmp_path_factory.mktemp("task")
    nano(folder / "nano.root")
    nano(folder / "fresh.root", seed=1)
    file = task(folder / "task.yaml", working_points={"loose": 0.9, "tight": {"mistag": 0.05}})
    hltml.train(file, folder / "model.onnx")
    return folder
