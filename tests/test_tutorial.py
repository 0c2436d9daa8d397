"""The tutorial, followed block by block as a user would."""

import re
import shlex
from pathlib import Path

import numpy as np

import nn_core
from support.native import needs_compilers, output_of

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@needs_compilers
def test_the_program_prints_the_decision_that_python_makes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples").symlink_to(ROOT / "samples")
    for name, language, text in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")):
        if name:
            Path(name).write_text(text)
        elif language == "python":
            exec(text, {})
        for program, *arguments in map(shlex.split, text.splitlines() if language == "sh" else ()):
            if program == "hltml":
                done = cli(*arguments)
                assert done.code == 0, done.err
            else:
                printed = output_of(program, *arguments)
    candidate = {"TauJets.pt": 45000, "TauJets.centFrac": 0.85, "TauJets.nTracks": 1}
    candidate |= {"TauTracks.pt": [21000], "TauTracks.dEta": [0.01], "TauTracks.dPhi": [-0.02]}
    score, decision = re.fullmatch(r"p\(tau\) = (\S+): (\w+)\n", printed).groups()
    assert (np.float32(score), decision) == (
        nn_core.load("tagger.onnx").one(candidate)["probabilities"][0],
        "keep",
    )
