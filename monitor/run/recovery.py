"""The answers behind an open incident, held against today's before it may end."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from monitor.detection.recovery import CaseScores, confirmed
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Incident, Status
from monitor.domain.runs import Ask
from monitor.run.history import StoredHistory


def reviewed(
    finding: Finding, incident: Incident, past: StoredHistory, asks: Sequence[Ask], *, drifted: bool
) -> Finding:
    layout, broken = past.layout, past.broken.get(finding.subject)
    if finding.status is not Status.OK or broken is None:
        return finding
    metric, versions = incident.finding.metrics[0], broken.run.scorer_versions
    today = {ask.case.id: ask.score(metric) for ask in reversed(asks)}
    healthy: defaultdict[int | None, list[float]] = defaultdict(list)
    for run, rows in past.healthy:
        for row in rows:
            if (score := layout.scores(row, run.scorer_versions).get(metric)) is not None:
                healthy[layout.index_of(row.case)].append(score)
    cases = []
    for row in broken.rows:
        index, then = layout.index_of(row.case), layout.scores(row, versions).get(metric)
        if index is None or then is None or (now := today.get(layout.cases[index].id)) is None:
            continue
        # Under a floor a case may never have been healthy, so today's answer must be the better one.
        if usual := [now] if finding.kind is Kind.BELOW_FLOOR else healthy[index]:
            cases.append(CaseScores(fmean(usual), then, now, layout.is_edited(row, metric, index)))
    return confirmed(
        finding,
        cases,
        broken=len(incident.finding.cases),
        removed=len(set(incident.finding.cases).difference(case.id for case in layout.cases)),
        new_judge=versions.get(metric) != layout.versions.get(metric),
        drifted=drifted,
    )
