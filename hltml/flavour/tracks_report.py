"""The pages of ``hltml flav compare`` on tracks that are matched one to one."""

import numpy as np

from flavtag.events import HELIX
from flavtag.validation.tracks import AXES, mean_along
from flavtag.validation.verdict import Comparison
from hltml.report import Report, plots
from nn_core.metrics import Histogram

_PULL_EDGES = np.linspace(-8, 8, 33)
# The impact parameters, and their columns.
_IMPACT = {"d0": 0, "z0": 3}


def describe_matched_tracks(report: Report, found: Comparison) -> None:
    """Add the pulls, and then residuals, pull widths and losses against p, theta and phi."""
    matched = found.matched_tracks
    if matched is None or len(matched.pulls) < 100:
        return
    tracks = matched.pairs[0]
    report.section(
        "Track by track",
        f"Of the first events' {len(matched.a.rank):,} tracks in A and {len(matched.b.rank):,} in B,"
        f" {len(tracks.rank):,} are matched by direction and momentum. A pull is B - A over both errors: it"
        " is 0 for copies, and has width 1 for independent measurements. Pulls are cut off at 8 in the"
        " histogram, and at 3 for the means and widths; residuals at 100 µm.",
    )
    report.metrics["track_shifts"] = matched.shifts
    pulls = {
        name: Histogram.of(pull.clip(-8, 7.9), _PULL_EDGES)
        for name, pull in zip(HELIX, matched.pulls.T, strict=True)
    }
    report.figure("track_pulls", plots.shapes(pulls, "Pull, B - A", log=True))
    residuals = {
        name: 1000 * matched.residuals[:, column].clip(-0.1, 0.1) for name, column in _IMPACT.items()
    }
    squares = {name: matched.pulls[:, column].clip(-3, 3) ** 2 for name, column in _IMPACT.items()}
    for axis, (unit, edges) in AXES.items():
        views = {
            "residuals": (
                "Mean residual, B - A [µm]",
                {n: mean_along(x, tracks, axis) for n, x in residuals.items()},
            ),
            "pulls": ("Mean squared pull", {n: mean_along(x, tracks, axis) for n, x in squares.items()}),
            "losses": (
                "Tracks with no partner [%]",
                {f"of {n}": matched.lost(k, axis) * 100 for k, n in enumerate("AB")},
            ),
        }
        for name, (label, series) in views.items():
            report.figure(
                f"track_{name}_{axis}",
                plots.binned(series, edges, f"{axis} [{unit}]", label, logx=axis == "p"),
            )
