"""Kill a training again and again, fill its disk, and let it finish. Its argument is the checkpoint's path.

It is a program of its own so that it can fork, which spares each attempt the import of torch.
"""

import errno
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

from support.networks_to_train import all_weights, small_classifier, small_sample
from training.loop import fit
from training.settings import TrainingSettings

SETTINGS = TrainingSettings(epochs=50, patience=50, batch_size=64, dropout=0.1, threads=1)
JOB = small_classifier(), small_sample(100, 0), small_sample(20, 1), "binary", SETTINGS


def killed(checkpoint, share_of_an_epoch):
    """Epochs are so short that much of one is spent writing the checkpoint."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        told = []

        def tell(progress):
            told.append(progress)
            os.write(writer, b".")
            if len(told) == 4:  # However slow the parent is, most of the training stays undone.
                signal.pause()

        try:
            fit(*JOB, checkpoint, tell)
        finally:
            os._exit(1)
    os.close(writer)
    os.read(reader, 1)
    start = time.monotonic()
    os.read(reader, 1)
    time.sleep(share_of_an_epoch * (time.monotonic() - start))
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    os.close(reader)


def out_of_space(checkpoint):
    before, limits = checkpoint.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        fit(*JOB, checkpoint)
        sys.exit("the full disk went unnoticed")
    except OSError as error:
        assert error.errno == errno.EFBIG and checkpoint.read_bytes() == before
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def main(checkpoint):
    unbroken, moments = fit(*JOB), random.Random(0)
    for _ in range(12):
        killed(checkpoint, moments.uniform(0, 1.5))
    out_of_space(checkpoint)
    rerun = fit(*JOB, checkpoint)
    assert 0 < rerun.resumed < SETTINGS.epochs and rerun.history == unbroken.history
    assert (all_weights(rerun.graph) == all_weights(unbroken.graph)).all()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
