import shutil
from pathlib import Path

pytest_plugins = ["pytester"]


def test_a_test_of_the_reference_data_may_skip_only_without_it(pytester, monkeypatch):
    shutil.copy(Path(__file__).with_name("conftest.py"), pytester.path)
    pytester.makepyfile("import pytest\ndef test_real_file(reference_data): pytest.importorskip('absent')")
    monkeypatch.delenv("HLTML_REFERENCE_DATA", raising=False)
    pytester.runpytest_inprocess().assert_outcomes(skipped=1)
    monkeypatch.setenv("HLTML_REFERENCE_DATA", str(pytester.path))
    pytester.runpytest_inprocess().assert_outcomes(failed=1)
