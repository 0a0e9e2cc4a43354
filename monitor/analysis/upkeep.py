"""What in an eval set needs a person's attention."""

from collections.abc import Iterable
from datetime import date

from monitor.domain.cases import Case


def stale_cases(cases: Iterable[Case], today: date, days: int = 90) -> tuple[Case, ...]:
    """The cases neither written nor verified in the last `days` days. A case with no dates is not stale."""
    return tuple(case for case in cases if (seen := last_looked_at(case)) and (today - seen).days > days)


def last_looked_at(case: Case) -> date | None:
    return case.last_verified or case.created_at
