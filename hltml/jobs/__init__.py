"""Jobs over many files: chunks, local cores or Dask, resuming, progress."""

from hltml.jobs.job import Execution, Job
from hltml.jobs.meter import progress

__all__ = ["Execution", "Job", "progress"]
