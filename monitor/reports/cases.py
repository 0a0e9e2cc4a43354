"""What is said of a case wherever cases are listed: our labels, each with untrusted text."""

from collections.abc import Mapping, Sequence

from monitor.domain.runs import Ask, Run


def case_title(ask: Ask) -> str:
    return ask.case.question if ask.case.id == ask.case.question else f"{ask.case.id}: {ask.case.question}"


def fell_short(run: Run, asks: Sequence[Ask]) -> list[Ask]:
    """Those that went unanswered, failed to be graded or missed a pass mark, worst first."""
    marks = run.pass_marks
    return sorted((ask for ask in asks if ask.shortfall(marks)), key=lambda ask: -ask.shortfall(marks))


def shortfall_lines(ask: Ask, marks: Mapping[str, float]) -> list[tuple[str, str]]:
    lines = [("expected", ask.case.reference_answer)] if ask.case.reference_answer else []
    lines.append(("answer", ask.answer.text or "(empty)") if ask.answer else ("unanswered", ask.why_unanswered or ""))
    by_reason: dict[str, list[str]] = {}
    for metric in (*ask.failures, *ask.missed(marks)):
        value = ask.score(metric)
        shown = "failed" if value is None else f"{value:.2f}"
        by_reason.setdefault(ask.grades[metric].reason, []).append(f"{metric} {shown}")
    return lines + [(", ".join(scores), reason) for reason, scores in by_reason.items()]
