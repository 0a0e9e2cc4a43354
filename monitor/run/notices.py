"""Changes to the eval set or a judge. They raise no alert, but they explain a baseline that has gone or moved."""

from collections.abc import Iterator, Sequence

from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.runs import Run


def eval_set_hash(cases: Sequence[Case]) -> str:
    """Blind to the order of cases, and to their dates, notes and slices, none of which touches a score."""
    asked = (
        (c.id, c.question, c.history, c.references, c.should_decline, c.relevant_document_ids, c.failure_indicators)
        for c in cases
    )
    return digest(sorted(asked))


def notices(previous: Run, run: Run) -> Iterator[str]:
    if previous.eval_set_hash and previous.eval_set_hash != run.eval_set_hash:
        sizes = f", from {previous.set_size:,} cases to {run.set_size:,}" * (previous.set_size != run.set_size)
        yield f"The eval set changed{sizes}. New and edited cases start a new history, and the rest keep theirs."
    rescaled = [
        metric
        for metric, version in run.scorer_versions.items()
        if previous.scorer_versions.get(metric, version) != version and run.overall[metric].scored
    ]
    if rescaled:
        yield f"The judge or model changed, so a new history starts for {', '.join(rescaled)}."
