"""The Python examples in the documentation run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


# The tutorial needs its shell commands too, and has a test of its own.
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(text(page)) and page.name != "tutorial.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_one_after_another(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text(page)):
        # Blank lines in front, so that a traceback gives the line in the page.
        above = "\n" * text(page).count("\n", 0, block.start(1))
        exec(compile(above + block[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text(page), flags=re.DOTALL)
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists():
            broken.append(path)
        elif anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            if anchor not in [
                re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]:
                broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_page_of_settings_is_current():
    written = runpy.run_path(str(ROOT / "tools" / "settings_page.py"))["page"]()
    assert text(ROOT / "docs" / "settings.md") == written, "run `make settings`"
