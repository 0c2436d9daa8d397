"""What every training does before, around and after its fits: check, checkpoint, save, compare, clean up."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import nn_core
from nn_core import Model, ops
from nn_core.metadata import Metadata
from samples.io.outputs import model_of, output_file, protect
from training.examples import Examples
from training.settings import Progress, TrainingSettings
from training.team import Team

if TYPE_CHECKING:  # certification may train without torch, which takes seconds to import
    from training.loop import Fit
    from training.losses import Loss

log = logging.getLogger(__name__)

Meter = Callable[[str, int], AbstractContextManager[Callable[[Progress], None] | None]]
"""Given a label and a number of epochs, the block in which a network trains, and whom to tell of progress."""


@dataclass
class Trainer:
    """One training. Make it before any file is read, so that a bad output or device costs no time.

    Checkpoints lie beside `output`, the model file, until it is saved. Without one, none are kept.
    Unless `overwrite` is set, it replaces only an earlier model whose metadata is of this `kind`.
    """

    settings: TrainingSettings
    output: Path | None = None
    meter: Meter = lambda label, epochs: nullcontext()
    kind: type[Metadata] | None = None
    overwrite: bool = False
    _checkpoints: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._is_earlier = model_of([self.kind.KEY] if self.kind else [])
        if self.output:
            protect(self.output, self._is_earlier, self.overwrite)
        if self.settings.device != "cpu":
            from training.device import prepared

            with prepared(self.settings):  # refuses a GPU that is not there
                pass

    def fit(
        self,
        name: str,
        graph: ops.Node,
        examples: tuple[Examples, Examples],
        loss: "Loss",
        settings: TrainingSettings | None = None,
        initialise: bool = True,
    ) -> "Fit":
        """`training.loop.fit` on training and validation examples, resuming from the checkpoint `name`."""
        from training.loop import fit

        settings, checkpoint = settings or self.settings, None
        if self.output:
            checkpoint = Path(f"{self.output}.{name}.checkpoint")
            self._checkpoints.append(checkpoint)
        with nullcontext() if Team.here().rank else self.meter(f"network {name}", settings.epochs) as show:
            return fit(graph, *examples, loss, settings, checkpoint, show, initialise=initialise)

    def save(self, model: Model, check: Callable[[Model], float]) -> Model:
        """Write the model, and return it as read back. The file appears only if it gives the trained scores.

        `check` gives the worst difference between the model read back and what was trained, or raises.
        """
        assert self.output
        if Team.here().rank:
            return model
        with output_file(self.output, self._is_earlier, self.overwrite) as temporary:
            nn_core.save(model, temporary)
            saved = nn_core.load(temporary)
            worst = check(saved)
        for checkpoint in self._checkpoints:
            checkpoint.unlink(missing_ok=True)
            if checkpoint.parent != self.output.parent:  # a name such as "autoencoders/3" made a folder
                with suppress(OSError):
                    checkpoint.parent.rmdir()
        log.info("Wrote %s. Read back, it agrees with what was trained to %.1e.", self.output.name, worst)
        return saved
