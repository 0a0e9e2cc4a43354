"""Templates, and the words and addresses that they share. Whatever a template prints is escaped."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from monitor.channels.wording import title_of
from monitor.datasets import records
from monitor.domain.alerts import CONFIGURATION
from monitor.domain.cases import Case
from monitor.domain.conversations import in_context
from monitor.domain.edits import case_version
from monitor.domain.grades import Failed, Score
from monitor.domain.runs import Ask, Trigger
from monitor.domain.text import counted, moment, shown_change
from monitor.reports.period_wording import meaning
from monitor.store.asks import case_key

# Both travel inside each page, so that a saved page is whole. The policy names them by hash and allows nothing else.
_STYLE, _SCRIPT = (files("monitor.web").joinpath("assets", name).read_text("utf-8") for name in ("page.css", "page.js"))
_STYLE_HASH, _SCRIPT_HASH = (b64encode(sha256(text.encode()).digest()).decode() for text in (_STYLE, _SCRIPT))
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; script-src 'sha256-{_SCRIPT_HASH}'; "
    "img-src data:; form-action 'self'; base-uri 'none'"
)
_STARTERS = {
    Trigger.SCHEDULE: "Schedule",
    Trigger.MANUAL: "Command line",
    Trigger.API: "Run now or API",
    Trigger.CANARY: "Canary",
    Trigger.BACKDATED: "Backdated",
    Trigger.GATE: "Gate",
    Trigger.SCORE: "Scoring a file",
}


def render(template: str, root: str = "", /, **context: object) -> str:
    """`root` goes before each link."""
    return _templates(root).get_template(template).render({"now": datetime.now(UTC), **context})


def target_path(name: str) -> str:
    return "/" if name in (CONFIGURATION, "") else f"/targets/{quote(name, safe='')}"


def case_path(target: str, case_id: str) -> str:
    return f"{target_path(target)}/cases/{case_key(target, case_id)}"


def day(at: datetime) -> str:
    return f"{at.day} {at:%b}"


def duration(seconds: float) -> str:
    for size, unit in (86400, "days"), (3600, "h"), (60, "min"):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _relative(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at).total_seconds()
    return (
        "just now" if abs(seconds) < 90 else f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"
    )


def _score(value: float | None) -> str:
    return "\N{EN DASH}" if value is None else f"{value:.2f}"


def _change(value: float, expected: float) -> str:
    difference = shown_change(value, expected)
    return f"{difference:+.2f}".replace("-", "\N{MINUS SIGN}") if difference else "±0.00"


def _own_id(case: Case) -> str:
    """Empty unless the team chose it: one that is made from the question tells a reader nothing."""
    return "" if case.id in (case.question, records.case_id(case.question, case.history)) else case.id


def _by_reason(ask: Ask, metrics: Iterable[str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for metric in metrics:
        if isinstance(grade := ask.grades.get(metric), Score | Failed):
            grouped.setdefault(grade.reason, []).append(metric)
    return grouped


def _with_query(query: Mapping[str, str], **changes: object) -> str:
    """This page with other parameters. A new filter starts from the first page."""
    return "?" + urlencode({key: value for key, value in {**query, "page": None, **changes}.items() if value})


@cache
def _templates(root: str) -> Environment:
    """One for each root, as imported macros see only globals."""
    templates = Environment(
        loader=PackageLoader("monitor.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(
        style=Markup(_STYLE),
        script=Markup(_SCRIPT),
        content_policy=CONTENT_POLICY,
        root=root,
        target_path=lambda name: root + target_path(name),
        api_path=lambda name: f"{root}/api{target_path(name)}",
        case_path=lambda target, case_id: root + case_path(target, case_id),
        with_query=_with_query,
        by_reason=_by_reason,
        in_context=in_context,
        standalone=False,
        signed_in=False,
        refusal=None,
        receipt=None,
        case_version=case_version,
    )
    templates.filters.update(
        moment=moment,
        day=day,
        duration=duration,
        relative=_relative,
        score=_score,
        change=_change,
        counted=counted,
        starter=_STARTERS.__getitem__,
        trouble=title_of,
        meaning=meaning,
        own_id=_own_id,
        percent=lambda share: f"{share:.0%}",
        along=lambda share: f"{share:.2%}",
        words=lambda name: str(name).replace("_", " ").capitalize(),
    )
    return templates
