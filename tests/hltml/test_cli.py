import json
import subprocess
import sys

import pytest
import typer

import hltml
from hltml.cli.main import GROUPS, _application, _spread
from support.taus import SIGNAL


def commands(group):
    return typer.main.get_command(_application(group)).commands[group].commands


@pytest.mark.parametrize("group", GROUPS)
def test_every_command_has_help_and_is_a_function_too(cli, group):
    for name in commands(group):
        outcome = cli(group, name, "--help")
        assert (outcome.code, f"Usage: hltml {group} {name}" in outcome.out) == (0, True)
        assert getattr(hltml, f"{group}_{name}").__doc__


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (
            "train --signal a b --background c d -o m",
            "train --signal a --signal b --background c --background d -o m",
        ),
        ("train --set a=1 b=2 --signal c", "train --set a=1 --set b=2 --signal c"),
    ],
)
def test_an_option_takes_all_the_files_that_a_shell_glob_gives(typed, meant):
    assert _spread(typer.main.get_command(_application("tau")), ["tau", *typed.split()])[1:] == meant.split()


@pytest.mark.parametrize(
    "typed",
    [
        "tau trigger --signal s --background b --model one --model two -o out",
        "flav score a.root --model=demo -o one.root --output two.root",
        "cert train a.csv -o m.onnx -j2 --jobs 3",
        "demo -o one -o two",
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(cli, typed):
    outcome = cli(*typed.split())
    assert (outcome.code, "is given more than once" in outcome.err) == (2, True)


def test_files_after_a_setting_stay_files():
    command = typer.main.get_command(_application("flav"))
    typed = ["flav", "score", "--set", "a=1", "b=2", "run=5.root", "c.root"]
    assert _spread(command, typed) == [
        "flav",
        "score",
        "--set",
        "a=1",
        "--set",
        "b=2",
        "run=5.root",
        "c.root",
    ]


def test_a_users_fault_is_one_line_and_status_1(cli, tmp_path):
    outcome = cli("tau", "score", tmp_path / "absent.root", "--model", "demo", "-o", tmp_path / "out.root")
    assert (outcome.code, outcome.err) == (1, f"hltml: error: {tmp_path}/absent.root: no such file.\n")


def test_the_model_is_never_chosen_for_the_user(cli, tmp_path):
    outcome = cli("tau", "score", SIGNAL, "-o", tmp_path / "out.root")
    assert outcome.code == 2
    assert "--model" in outcome.err


def imported_by(*command_lines):
    script = (
        "import json, sys\nfrom hltml.cli.main import run\n"
        f"assert not any(map(run, {command_lines!r}))\nprint(json.dumps(list(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return {name.partition(".")[0] for name in json.loads(result.stdout.splitlines()[-1])}


def test_help_imports_nothing_heavy():
    found = imported_by(["--help"], *([group, "--help"] for group in GROUPS))
    assert found.isdisjoint({"numpy", "rich", "nn_core"})


def test_scoring_imports_only_what_it_needs(tmp_path):
    found = imported_by(["tau", "score", str(SIGNAL), "--model", "demo", "-o", str(tmp_path / "out.root")])
    unwanted = {"torch", "xgboost", "sklearn", "pandas", "matplotlib", "onnxruntime", "distributed"}
    assert found & unwanted == set()
