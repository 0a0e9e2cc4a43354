"""A notice laid out as plain text."""

from monitor.channels.wording import Notice


def table(notice: Notice) -> str:
    """The metrics in columns, for a fixed-width font."""
    rows = (notice.columns, *notice.rows)
    names = [f"{row.metric} in {row.slice}" if row.slice else row.metric for row in rows]
    width = max(map(len, names))
    lines = [
        f"{name:<{width}}  {row.today:>5}  {row.expected:>8}  {row.change:>6}"
        for name, row in zip(names, rows, strict=True)
    ]
    return "\n".join(filter(None, [*lines, notice.rows_left_out]))


def plain_text(notice: Notice) -> str:
    """Everything but the subject."""
    cases = [
        "\n".join([f"{number}. {case.question} [{case.id}]", *(f"   {k + ':':<9} {v}" for k, v in case.details)])
        + f"\n   Trace:    {case.trace}" * bool(case.trace)
        for number, case in enumerate(notice.cases, 1)
    ]
    paragraphs = [
        notice.rehearsal,
        notice.lead,
        table(notice) if notice.rows else "",
        "\n".join(f"{label}: {text}" for label, text in notice.facts),
        "\n".join(f"- {note}" for note in notice.notes),
        f"{notice.link.label}: {notice.link.text}" if notice.link else "",
        notice.cases_heading if cases else "",
        *cases,
        "\n".join(f"{label}:\n  {command}" for label, command in notice.commands),
        notice.footer,
    ]
    return "\n\n".join(filter(None, paragraphs))
