"""Doing the jobs that reach the model process."""

import logging
from typing import Any

import torch

from monitor.scorers.local.child.cores import spread
from monitor.scorers.local.child.models import BiEncoder, Models
from monitor.scorers.local.child.rulings import rule
from monitor.scorers.local.child.similarity import compare
from monitor.scorers.local.child.text import encodable
from monitor.scorers.local.jobs import Compare, Embed, Fetch, Job, ModelError, Rule

logger = logging.getLogger(__name__)


class Workshop:
    def __init__(self) -> None:
        self._models = Models()
        torch.set_num_threads(1)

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
        match job:
            case Rule(settings, items):
                return spread(lambda asked: rule(asked[0], asked[1], settings, self._models), items)
            case Compare():
                return compare(job, self._models)
            case Embed():
                return self._models.of_kind(BiEncoder, job.source).embed(list(map(encodable, job.texts)))
            case Fetch():
                Models(fast=False).get(job.source)
        return None
