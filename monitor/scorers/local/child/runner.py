"""Doing the jobs that reach the model process."""

import logging
from collections import ChainMap
from functools import partial
from typing import Any

import torch

from monitor.scorers.local.child.cores import spread
from monitor.scorers.local.child.grader import ItemGrader
from monitor.scorers.local.child.inference import JudgeModels
from monitor.scorers.local.child.models import BiEncoder, Models
from monitor.scorers.local.child.similarity import compare
from monitor.scorers.local.child.text import encodable
from monitor.scorers.local.child.writing import QuestionWriter, Reader
from monitor.scorers.local.jobs import (
    EmbedJob,
    FetchJob,
    Job,
    JudgeJob,
    JudgeReply,
    JudgeRequest,
    ModelError,
    ReadJob,
    SimilarityJob,
    WriteJob,
)
from monitor.scorers.local.settings import LocalJudgeSettings

logger = logging.getLogger(__name__)


class JobRunner:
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
            case JudgeJob(settings, requests):
                return spread(partial(self._judge, settings), requests)
            case SimilarityJob():
                return compare(job, self._models)
            case EmbedJob():
                return self._models.of_kind(BiEncoder, job.source).embed(list(map(encodable, job.texts)), parallel=True)
            case WriteJob():
                return self._models.of_kind(QuestionWriter, job.source).write(job.facts)
            case ReadJob():
                return self._models.of_kind(Reader, job.source).read(job.pairs)
            case FetchJob():
                Models(fast=False).get(job.source)
        return None

    def _judge(self, settings: LocalJudgeSettings, request: JudgeRequest) -> JudgeReply:
        new: dict[str, bytes] = {}
        grader = ItemGrader(request.item, JudgeModels(settings, self._models, ChainMap(new, dict(request.outputs))))
        return JudgeReply({metric: grader.grade(metric) for metric in request.metrics}, new)
