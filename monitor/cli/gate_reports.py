"""A gate's report for the terminal, as JUnit XML and as Markdown. Untrusted text stays text in each."""

import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from rich.text import Text

from monitor.cli import changes
from monitor.cli.terminal import figure, out, plain
from monitor.cli.views import print_run
from monitor.gating import wording
from monitor.gating.candidate import Report
from monitor.gating.criteria import Criterion, Outcome
from monitor.reports.cases import case_title

MAX_MARKDOWN = 60_000  # GitHub refuses a comment of over 65,536 characters
_CASES_IN_JUNIT = 100
_STYLES = {Outcome.PASSED: "green", Outcome.ALLOWED: "yellow", Outcome.FAILED: "red", Outcome.UNMEASURED: "red"}


def print_report(report: Report) -> None:
    run = report.run
    print_run(run, heading=None if run.id else f"Gate of {run.target}")
    if report.differences:
        table = changes.change_table(title=f"Against {report.baseline}")
        for difference in wording.telling(report.differences):
            table.add_row(*wording.change_cells(difference), style="red" if difference.regressed else "")
        out.print(table)
        out.print()
    for each in wording.worth_a_line(report):
        out.print(Text.assemble((f"{each.outcome}: ", _STYLES[each.outcome]), _line(each.summary)), soft_wrap=True)
    for note in wording.explanations(report):
        out.print(_line(note), soft_wrap=True)
    blamed = wording.blamed(report, report.criteria)
    for case in blamed[: changes.CASES_SHOWN]:
        changes.print_case(*case)
    if len(blamed) > changes.CASES_SHOWN:
        out.print(plain(f"\n… and {len(blamed) - changes.CASES_SHOWN} more. --json names them all."))
    out.print(plain(f"\n{wording.headline(report)}.", style=f"bold {_STYLES[report.outcome]}"))


def junit(reports: Sequence[Report]) -> str:
    """A test for each criterion and none for a case, since a gate may rightly pass while some cases fail."""
    tags = {Outcome.FAILED: "failure", Outcome.UNMEASURED: "error", Outcome.ALLOWED: "skipped"}

    def counts(criteria: Sequence[Criterion]) -> dict[str, str]:
        found = [each.outcome for each in criteria]
        by_name = zip(("failures", "errors", "skipped"), tags, strict=True)
        return {"tests": str(len(found))} | {name: str(found.count(outcome)) for name, outcome in by_name}

    add = ElementTree.SubElement
    root = ElementTree.Element("testsuites", counts([c for each in reports for c in each.criteria]), name="rag-monitor")
    for report in reports:
        run = report.run
        suite = add(root, "testsuite", counts(report.criteria), name=run.target, time=f"{run.duration_seconds:.3f}")
        for criterion in report.criteria:
            test = add(suite, "testcase", classname=run.target, name=criterion.name)
            summary = _line(criterion.summary).plain
            if criterion.outcome is Outcome.ALLOWED:
                summary += f" {_line(run.note or '').plain}"
            if tag := tags.get(criterion.outcome):
                add(test, tag, message=summary).text = "\n".join([summary, *_details(report, criterion)])
            else:
                add(test, "system-out").text = summary
        add(suite, "system-out").text = "\n".join(_line(note).plain for note in wording.explanations(report))
    ElementTree.indent(root)
    # XML forbids these two, besides the control characters that `plain` has replaced.
    text = re.sub("[\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def markdown(reports: Sequence[Report]) -> str:
    worst_first = sorted(reports, key=lambda report: -list(Outcome).index(report.outcome))
    for cases in changes.CASES_SHOWN, 3, 0:
        if len(text := "\n".join(line for each in worst_first for line in _markdown(each, cases))) <= MAX_MARKDOWN:
            return text
    return text[:MAX_MARKDOWN].rpartition("\n")[0] + "\n\nThe rest is too long for a comment.\n"


def _markdown(report: Report, cases: int) -> Iterator[str]:
    run = report.run
    yield f"### The gate for {_code(run.target)} {wording.OUTCOMES[report.outcome]}\n"
    for each in wording.worth_a_line(report):
        # The other kinds' sentences quote nothing untrusted.
        is_quote = each.kind in ("coverage", "must_pass", "change") and each.outcome is not Outcome.PASSED
        yield f"- **{each.outcome.capitalize()}:** {_code(each.summary) if is_quote else each.summary}"
    yield from (f"- {_code(note)}" for note in wording.explanations(report))
    if any(each.outcome is Outcome.ALLOWED for each in report.criteria):
        yield f"- {_code(run.note or '')}"
    rows = {each.metric: wording.change_cells(each) for each in wording.telling(report.differences)}
    if rows:
        yield f"\nAgainst {_code(report.baseline or '')}:\n"
        yield from _table(wording.CHANGE_COLUMNS, list(rows.values()))
    if others := [
        (name, each.mean, each.scored)
        for name, each in run.overall.items()
        if name not in rows and not (rows and each.says_nothing)
    ]:
        cells = [[name, figure(m.value), f"{m.low:.3f} to {m.high:.3f}", str(count)] for name, m, count in others if m]
        yield from ["", *_table(("Metric", "Mean", "95% interval", "Cases"), cells)] if cells else []
    if blamed := wording.blamed(report, report.criteria):
        yield f"\n<details><summary>Cases that fell short: {len(blamed)}</summary>\n"
        for before, after, metrics in blamed[:cases]:
            yield f"- {_code(case_title(after), 300)}"
            for label, text in wording.case_lines(before, after, metrics):
                yield f"  - {label}: {_code(text, 300)}" if text else f"  - {label}"
        if len(blamed) > cases:
            yield f"- … and {len(blamed) - cases} more"
        yield "\n</details>"
    yield ""


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (columns, ["---", *["--:"] * (len(columns) - 1)], *rows)]


def _code(text: str, width: int = 600) -> str:
    """A code span, in which no link, image, tag or @mention is live."""
    text = plain(text, width=width).plain
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}"


def _line(text: str) -> Text:
    return plain(text, width=600)


def _details(report: Report, criterion: Criterion) -> Iterator[str]:
    if criterion.kind == "regression" and report.diagnosis:
        yield _line(report.diagnosis.summary).plain
    for before, after, metrics in wording.blamed(report, [criterion])[:_CASES_IN_JUNIT]:
        yield f"\n{_line(case_title(after)).plain}"
        yield from (f"  {label}: {_line(text).plain}" for label, text in wording.case_lines(before, after, metrics))
    if len(criterion.cases) > _CASES_IN_JUNIT:
        yield f"\n… and {len(criterion.cases) - _CASES_IN_JUNIT} more."
