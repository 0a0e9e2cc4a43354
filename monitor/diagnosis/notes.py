"""Leads that go into an alert beside its cause."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from monitor.diagnosis.symptoms import Change
from monitor.domain.metrics import CORRECTNESS, DEFAULT_PASS_MARK, FAITHFULNESS
from monitor.domain.runs import Ask
from monitor.domain.text import day, listed, short
from monitor.domain.truncation import is_cut_off

# The onset is the first bad run, so on a daily schedule its cause was deployed up to a day earlier.
MARKER_WINDOW = timedelta(hours=36)

_LATEST_ASKS = 10
_FEWEST_CUT = 3


def version_change(changes: Sequence[Change]) -> Iterator[str]:
    def versions(asks: Iterator[Ask | None]) -> list[str]:
        reported = (ask.answer.system_version for ask in asks if ask and ask.answer)
        return [version for version in reported if version]

    dated = [(change.before_at, change.before) for change in changes if change.before_at]
    old = versions(ask for _, ask in sorted(dated, key=lambda pair: pair[0], reverse=True))
    today = [version for version, _ in Counter(versions(change.after for change in changes)).most_common()]
    # An older version may be back. Only the commonest counts for that, as two may be serving side by side.
    new = [version for version in today if version not in (old[:_LATEST_ASKS] if version == today[0] else old)]
    if old and new:
        yield f"The endpoint's version changed from {short(old[0])} to {short(new[0])}."


def deployments(onset: datetime | None, markers: Sequence[tuple[datetime, str]]) -> Iterator[str]:
    near = sorted(marker for marker in markers if onset and onset - MARKER_WINDOW <= marker[0] <= onset)
    for at, label in near[-3:]:
        yield f"Deployed shortly before the first bad run: {short(label)} ({day(at)}, {at:%H:%M %Z})."


def unsupported(changes: Sequence[Change]) -> Iterator[str]:
    """Only those that are new: a judge that has always doubted an answer is no lead."""

    def lucky(ask: Ask) -> bool:
        right, support = ask.score(CORRECTNESS), ask.score(FAITHFULNESS)
        return right is not None and support is not None and right >= DEFAULT_PASS_MARK and support < 0.5

    if ids := [
        change.after.case.id
        for change in changes
        if lucky(change.after) and not (change.before and lucky(change.before))
    ]:
        count = "1 right answer says" if len(ids) == 1 else f"{len(ids)} right answers say"
        names = listed([f'"{case_id}"' for case_id in ids], "and")
        yield f"{count} what the passages do not support, from the model's memory or invented: {names}."


def cut_answers(broken: Sequence[Change], healthy: Sequence[Change], listed_cases: int) -> str:
    """Too few answers may be cut to stand out among all, and yet enough to be a good part of those that broke."""

    def newly_cut(changes: Sequence[Change]) -> int:
        pairs = ((each.before.answer, each.after.answer) for each in changes if each.before)
        return sum(is_cut_off(after) and not is_cut_off(before) for before, after in pairs if before and after)

    cut = newly_cut(broken)
    by_chance = len(broken) * newly_cut(healthy) / (len(healthy) + 1)
    if cut - by_chance < max(_FEWEST_CUT, len(broken) / 5):
        return ""
    return f"Answers are being cut off: {cut} of the {listed_cases} broken questions now end in mid-sentence."
