import pytest

import hltml
import nn_core
from nn_core import InputError
from support.ntuples import task


def test_a_scan_keeps_the_models_that_no_other_beats_in_both(folder, tmp_path):
    ranges = {"network.head": [[4], [512, 512]], "training.epochs": {"low": 1, "high": 2}}
    file = task(tmp_path / "t.yaml", files=str(folder / "nano.root"), network="mlp", scan=ranges)
    trials = hltml.scan(file, tmp_path / "out", trials=3)
    for trial in trials:
        beaten = [
            t
            for t in trials
            if t.microseconds < trial.microseconds and t.rejection.value >= trial.rejection.value
        ]
        assert bool(trial.model) == (not beaten)
    best = next(trial for trial in trials if trial.model)
    config = nn_core.load(tmp_path / "out" / best.model).metadata["provenance"]["config"]
    assert best.settings == [
        f"network.head={config['network']['head']}",
        f"training.epochs={config['training']['epochs']}",
    ]
    assert {path.name for path in (tmp_path / "out").glob("*.onnx")} == {t.model for t in trials if t.model}


def test_a_bad_value_is_refused_before_any_trial(tmp_path):
    with pytest.raises(InputError, match=r"network\.width is 0"):
        hltml.scan(task(tmp_path / "t.yaml", scan={"network.width": [8, 0]}), tmp_path / "out")
