"""Write docs/onnx-operators.md from the outcome of ONNX's own backend tests. Run it as `make operators`."""

import textwrap
from collections import defaultdict
from pathlib import Path

import onnx

from nn_core.onnx.importer.operators import supported
from support.backend_cases import cases

PAGE = Path(__file__).parents[1] / "docs" / "onnx-operators.md"


def page() -> str:
    """The text of the page."""
    outcomes, differing = defaultdict(list), []
    for case in cases():
        if case.has_our_types and not case.spelled_out and case.operator in supported():
            outcomes[case.operator].append(outcome := case.outcome())
            differing += [f"`{case.name}`"] * (outcome == "differs")
    counts = {name: (found.count("passes"), len(found)) for name, found in sorted(outcomes.items())}
    passed, run = map(sum, zip(*counts.values(), strict=True))
    paragraphs = [
        "# ONNX operators",
        f"Of the {run:,} backend tests of onnx {onnx.__version__} for these operators and "
        f"[our types](onnx.md#limits), {passed:,} pass, with shapes, axes and weights stored in the file. "
        f"{len(differing)} differ ({', '.join(differing)}): in the first we follow onnxruntime, "
        "and the second needs float64. The rest are refused with a message.",
        "**All tests pass:** " + ", ".join(name for name, (some, every) in counts.items() if some == every),
        "**Some forms are refused** (tests passed/run): "
        + ", ".join(f"{name} {some}/{every}" for name, (some, every) in counts.items() if some < every),
        "**No backend test applies:** " + ", ".join(sorted(supported() - set(counts))),
    ]
    return "\n\n".join(textwrap.fill(text, 120, break_long_words=False) for text in paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
