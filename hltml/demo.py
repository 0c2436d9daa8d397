"""``hltml demo``: all three systems on the bundled samples, with the bundled models."""

import logging
from importlib import import_module
from pathlib import Path

from hltml.report import Report
from hltml.report.page import PAGE
from samples.io.sources import FileSpec

SYSTEMS = {"tau": "Identifying taus", "flav": "Tagging jets", "cert": "Certifying lumisections"}
log = logging.getLogger(__name__)


def demo(output: FileSpec = "demo", *, overwrite: bool = False) -> Path:
    """Leave each system's scores, model and report in a subfolder, and return the page that joins them."""
    with Report(
        output, "hltml demo", files=[f"{system}/*" for system in SYSTEMS], overwrite=overwrite
    ) as report:
        report.text(
            "Each system below scored a bundled sample with a bundled model. Samples and models all come"
            " from hltml's own simulation, so these figures say nothing about a real detector. The scores,"
            " the ONNX files and the plots are in the folders tau, flav and cert beside this page."
        )
        for system, activity in SYSTEMS.items():
            log.info("%s", activity)
            folder = report.path(system)
            folder.mkdir()
            import_module(f"hltml.{system.replace('flav', 'flavour')}.demo").demo(folder)
            for page in sorted(folder.rglob(PAGE), key=lambda path: (len(path.parts), path)):
                name = page.parent.relative_to(folder.parent).as_posix()
                report.metrics[name] = report.include(page.parent)
    return Path(output) / PAGE
