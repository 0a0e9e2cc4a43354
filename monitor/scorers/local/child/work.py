"""Doing the jobs that reach the model process."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from monitor.scorers.local.child.models import BiEncoder, Models
from monitor.scorers.local.child.rulings import rule
from monitor.scorers.local.child.similarity import compare
from monitor.scorers.local.child.text import encodable
from monitor.scorers.local.jobs import Compare, Embed, Fetch, Job, ModelError, Rule

logger = logging.getLogger(__name__)

_MOST_THREADS = 8


class Workshop:
    def __init__(self) -> None:
        self._models = Models()
        self._cores = min(torch.get_num_threads(), _cpu_quota(), _MOST_THREADS)

        # The judge's pairs are small, so a case to each core beats all cores on one pair.
        self._judges = ThreadPoolExecutor(self._cores)

    def do(self, job: Job[Any]) -> object:
        """The job's result, or the ModelError for the parent to raise."""
        try:
            return self._do(job)
        except ModelError as error:
            return error
        except Exception as error:
            logger.exception("A local model broke")
            return ModelError(f"A local model broke: {type(error).__name__}: {str(error)[:300]}")

    def _do(self, job: Job[Any]) -> object:
        torch.set_num_threads(1 if isinstance(job, Rule) else self._cores)
        match job:
            case Rule():
                rulings = [self._judges.submit(rule, *asked, job.settings, self._models) for asked in job.items]
                return [ruling.result() for ruling in rulings]
            case Compare():
                return compare(job, self._models)
            case Embed():
                return self._models.of_kind(BiEncoder, job.source).embed(list(map(encodable, job.texts)))
            case Fetch():
                Models(fast=False).get(job.source)
        return None


def _cpu_quota() -> int:
    """A container's CPU limit. Torch sees only the host's cores, and so many threads would be throttled."""
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    return _MOST_THREADS
