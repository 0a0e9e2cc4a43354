"""Changes to the eval set or a judge. They raise no alert, but they explain a baseline that has moved."""

from collections.abc import Iterator, Sequence

from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.runs import Ask, Run
from monitor.domain.summaries import why_ungraded
from monitor.domain.text import counted


def eval_set_hash(cases: Sequence[Case]) -> str:
    """Blind to the order of cases, and to their dates, notes and slices, none of which touches a score."""
    asked = (
        (c.id, c.question, c.history, c.references, c.should_decline, c.relevant_document_ids, c.failure_indicators)
        for c in cases
    )
    tools = sorted((case.id, *map(str, case.expected_tools)) for case in cases if case.expected_tools)
    return digest(sorted(asked), *tools)


def notices(previous: Run, run: Run, regraded: Sequence[Ask]) -> Iterator[str]:
    if previous.eval_set_hash and previous.eval_set_hash != run.eval_set_hash:
        sizes = f", from {previous.set_size:,} cases to {run.set_size:,}" * (previous.set_size != run.set_size)
        yield f"The eval set changed{sizes}. New and reworded questions start a new history, and the rest keep theirs."
    rescaled = [
        metric
        for metric, version in run.scorer_versions.items()
        if previous.scorer_versions.get(metric, version) != version and run.overall[metric].scored
    ]
    if rescaled:
        done = sum(not ask.failures for ask in regraded)
        baseline = f" {counted(done, 'stored answer')} were graded again for a baseline." * (done > 1)
        yield f"The judge or model changed for {', '.join(rescaled)}.{baseline}"
    if problem := why_ungraded(regraded):
        yield f"The baseline is incomplete until a later run can grade its stored answers. {problem}"
    for metric, summary in run.overall.items():
        if summary.configured_floor and summary.floor != (previous.overall.get(metric) or summary).floor:
            yield (
                f"This judge gives the same answers a lower {metric}, so the floor of {summary.configured_floor:g} "
                f"counts as {summary.floor:g} until you set it anew."
            )
