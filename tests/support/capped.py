"""Run a command in a forked process whose resources are capped."""

import multiprocessing
import os
import resource
import sys
import tempfile

import psutil

from hltml.cli.main import run


def run_capped(command, *, file_size=None, more_memory=None):
    """The exit status and standard error, where files or further memory are limited to so many bytes."""
    with tempfile.TemporaryFile("w+") as errors:

        def capped():
            sys.stderr = errors
            if file_size is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
            if more_memory is not None:
                cap = psutil.Process().memory_info().vms + more_memory
                resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
            code = run([str(word) for word in command])
            errors.flush()
            os._exit(code)

        process = multiprocessing.get_context("fork").Process(target=capped)
        process.start()
        process.join(240)
        process.kill()
        errors.seek(0)
        return process.exitcode, errors.read()
