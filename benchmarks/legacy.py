"""Models in the field's own formats, with the shapes of real ones and random weights."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import nn_core
from benchmarks.core import OBJECTS, batched, one_at_a_time
from benchmarks.harness import Row, race
from nn_core import Model, Ragged
from nn_core.ragged import offsets_of

rng = np.random.default_rng(0)


def affine(inputs: int, outputs: int) -> dict[str, list[float]]:
    weights = rng.normal(size=inputs * outputs) / np.sqrt(inputs)
    return {"weights": weights.tolist(), "bias": rng.normal(0, 0.1, outputs).tolist()}


def dense(inputs: int, outputs: int, activation: str) -> dict[str, object]:
    return {"architecture": "dense", "activation": activation, **affine(inputs, outputs)}


def maxout(inputs: int, outputs: int, units: int) -> dict[str, object]:
    return {"architecture": "maxout", "sublayers": [affine(inputs, outputs) for _ in range(units)]}


def lwtnn(inputs: int, layers: list[dict[str, object]]) -> str:
    variables = [{"name": f"v{i}", "offset": 0.1, "scale": 0.9} for i in range(inputs)]
    return json.dumps({"inputs": variables, "layers": layers, "outputs": ["score"]})


def dl1() -> str:
    norm = {"architecture": "normalization", **affine(1, 48)}
    hidden = [dense(48, 48, "rectified"), norm, dense(48, 24, "rectified"), maxout(24, 12, 15)]
    return lwtnn(28, [maxout(28, 48, 15), norm, *hidden, dense(12, 1, "sigmoid")])


def rnnip() -> str:
    parts = {name: {**affine(19, 25), "U": affine(25, 25)["weights"]} for name in "zrh"}
    gru = {
        "architecture": "gru",
        "activation": "tanh",
        "inner_activation": "hard_sigmoid",
        "components": parts,
    }
    gated = {"t": affine(64, 64), "carry": affine(64, 64)}
    highway = {"architecture": "highway", "activation": "rectified", "components": gated}
    return lwtnn(19, [gru, maxout(25, 64, 5), dense(64, 64, "linear"), highway, dense(64, 1, "sigmoid")])


def lcfi() -> str:
    def neuron(inputs: int) -> str:
        return f"SigmoidNeuron {inputs} {' '.join(map(str, rng.normal(size=inputs + 1)))} -1 1"

    layers = ["14", *(neuron(8) for _ in range(14)), "1", neuron(14)]
    return "\n".join(["8 2", *["PassthroughNormaliser"] * 8, *layers, "0 1"])


def tmva() -> str:
    def node(side: str, depth: int) -> str:
        if depth == 8 or (depth > 1 and rng.random() < 0.4):
            return f'<Node pos="{side}" nType="1" purity="{rng.random()}"/>'
        cut = f'IVar="{rng.integers(8)}" Cut="{rng.normal()}" cType="{rng.integers(2)}"'
        return f'<Node pos="{side}" nType="0" {cut}>{node("l", depth + 1)}{node("r", depth + 1)}</Node>'

    options = '<Option name="BoostType">AdaBoost</Option><Option name="UseYesNoLeaf">False</Option>'
    variables = "".join(f'<Variable VarIndex="{i}" Expression="v{i}"/>' for i in range(8))
    trees = "".join(
        f'<BinaryTree boostWeight="{rng.random()}">{node("s", 0)}</BinaryTree>' for _ in range(100)
    )
    return (
        f'<MethodSetup Method="BDT::bdt"><Options>{options}</Options>'
        f'<Variables NVar="8">{variables}</Variables>'
        f'<Weights NTrees="100">{trees}</Weights></MethodSetup>'
    )


def command(*arguments: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "hltml", "model", *map(str, arguments)], check=True, capture_output=True
    )


def rows() -> Iterator[Row]:
    files = {
        "lwtnn maxout tagger (as DL1)": dl1(),
        "lwtnn GRU tagger (as RNNIP)": rnnip(),
        "LCFI net, 8-14-1": lcfi(),
        "TMVA BDT, 100 trees of depth 8": tmva(),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        for work, text in files.items():
            path.write_text(text)
            (output,) = nn_core.load(path).outputs.values()
            model = Model({"y": output})
            x = model.inputs["x"]
            offsets = offsets_of(rng.integers(1, 16, OBJECTS))
            values = rng.normal(size=(offsets[-1] if x.sequence else OBJECTS, x.width)).astype(np.float32)
            data = {"x": Ragged(values, offsets) if x.sequence else values}
            yield one_at_a_time(work, model, data, None)
            yield batched(work, model, data, None)
            (seconds,) = race(partial(nn_core.load, path), seconds=0.2)
            yield Row(f"{work}, loading", seconds * 1e3, "ms", note=f"{len(text) / 1e3:.0f} kB")

        for arguments in (
            ["info", "demo"],
            ["convert", "demo", Path(folder) / "tau.onnx"],
            ["check", "demo"],
        ):
            (seconds,) = race(partial(command, *arguments), seconds=0, least=1)
            yield Row(f"hltml model {arguments[0]}, the tau identifier", seconds, "s")
