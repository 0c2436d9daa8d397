"""What the training commands have in common."""

import pytest

import hltml
from samples.bundled import bundled
from support.dqm import peak, write_csv_2017
from training.checkpoint import Checkpoint

COMMANDS = {
    "tau": ("--signal", "absent.root", "--background", "absent.root"),
    "flav": (bundled("jets_sgv.root"),),
    "cert": (bundled("dqm/histograms.parquet"),),
}


@pytest.mark.parametrize("system", COMMANDS)
def test_a_bad_output_or_device_is_refused_before_anything_is_read(cli, tmp_path, system):
    assert "is a folder" in cli(system, "train", *COMMANDS[system], "-o", tmp_path).err
    outcome = cli(system, "train", *COMMANDS[system], "-o", tmp_path / "m.onnx", "--device", "cuda:99")
    assert "cannot train on cuda:99" in outcome.err
    assert not list(tmp_path.iterdir())


def test_an_interrupted_certification_training_goes_on_to_the_same_file(cli, tmp_path, monkeypatch):
    data = write_csv_2017(tmp_path / "good.csv", peak("h"))
    quick = ["folds=2", "autoencoder.min_runs=2", "autoencoder.loop.epochs=2"]
    assert cli("cert", "train", data, "-o", tmp_path / "a.onnx", "--seed", 4, "--set", *quick).code == 0
    write, epochs = Checkpoint.write, []

    def interrupted(*arguments):
        write(*arguments)
        epochs.append(1)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        hltml.cert_train(data, tmp_path / "b.onnx", overrides=[*quick, "seed=4"])
    hltml.cert_train(data, tmp_path / "b.onnx", overrides=[*quick, "seed=4"])
    assert len(epochs) == 3 * 2  # two folds and the final network, and no epoch twice
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.onnx", "b.onnx", "good.csv"]
