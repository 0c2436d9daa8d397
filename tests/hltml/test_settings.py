import pytest
from pydantic import BaseModel, ConfigDict

from hltml.settings import load_settings
from nn_core import InputError


class Loop(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    epochs: int = 40
    learning_rate: float = 0.01


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    loop: Loop = Loop(epochs=7)
    widths: tuple[int, ...] = (32,)


def load(tmp_path, text, *overrides):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    return load_settings(Settings, tmp_path / "c.yaml", overrides)


@pytest.mark.parametrize(
    "text",
    [
        "loop:\n  learning_rate: 0.001\nwidths: [10, 20]\n",
        "\ufeff---\r\nloop:\r\n    learning_rate: 1e-3  # slower\r\n\r\nwidths:\r\n- 010\r\n- 20\r\n...\r\n",
        '{"loop": {"learning_rate": 1E-3}, "widths": [10, 20]}',
        "loop.learning_rate: .001\nwidths: [10, 20]\n",
    ],
)
def test_a_partial_section_keeps_the_commands_own_defaults_however_it_is_typed(tmp_path, text):
    assert load(tmp_path, text) == Settings(loop=Loop(epochs=7, learning_rate=0.001), widths=(10, 20))


def test_set_overrides_the_file(tmp_path):
    found = load(tmp_path, "loop: {epochs: 1, learning_rate: 0.5}", "loop.epochs=2", "widths=[4,5]")
    assert found == Settings(loop=Loop(epochs=2, learning_rate=0.5), widths=(4, 5))


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "loop:\n"])
def test_an_empty_file_or_section_changes_nothing(tmp_path, text):
    assert load(tmp_path, text) == Settings()


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        ("loop: {epoch: 3}", None, r"no setting 'loop\.epoch'; did you mean loop\.epochs"),
        ("", "epochs=3", r"no setting 'epochs'; did you mean loop\.epochs"),
        ("", "loop.epochs", "expected key=value"),
        ("", "loop.epochs=many", r"loop\.epochs is 'many': input should be a valid integer"),
        ("widths: [1]\nwidths: [2]", None, "line 2: .*'widths' is given twice"),
        ("loop: {epochs: 1}\nloop.epochs: 2", None, r"loop\.epochs is given twice"),
        ("loop: ! x", None, "put quotes round '! x'"),
        ("loop: !x && y", None, "line 1: .*quotes round an expression that starts with !"),
        ("loop: [x[0], y]", None, "line 1: .*inside a list"),
        ("loop:\n\tepochs: 3", None, "line 2: .*spaces, not tabs"),
        ("widths:[1]", None, "a space after each colon"),
        ("widths: !!python/object/apply:os.getpid []", None, "not valid YAML"),
        pytest.param("widths: " + "[" * 5000, None, "more than 32 levels", id="deep"),
        pytest.param(LAUGHS, None, "limit of 200,000 values", id="aliases"),
        pytest.param("# " + "x" * (2 << 20), None, "limit of 1 MB", id="long"),
    ],
)
def test_a_faulty_setting_is_explained(tmp_path, text, override, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text, *filter(None, [override]))
