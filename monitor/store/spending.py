"""What the judge has spent each day."""

from dataclasses import asdict, dataclass
from datetime import date

from sqlalchemy import select

from monitor.domain.grades import Usage
from monitor.store.database import Database
from monitor.store.statements import add_to
from monitor.store.tables import judge_spending


@dataclass(frozen=True)
class StoredLedger:
    database: Database

    def spent_on(self, day: date) -> Usage:
        with self.database.read() as connection:
            row = connection.execute(select(judge_spending).where(judge_spending.c.day == day)).mappings().first()
        return Usage(**{name: amount for name, amount in (row or {}).items() if name != "day"})

    def add(self, day: date, usage: Usage) -> None:
        with self.database.write() as connection:
            add_to(connection, judge_spending, {"day": day}, asdict(usage))
