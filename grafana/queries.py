"""PromQL that the dashboards share. Every replica exports the same values, so each query starts with a maximum."""

from dataclasses import dataclass

STATES = (
    ("OK", "green"),
    ("No baseline yet", "blue"),
    ("Warning", "yellow"),
    ("Not measured", "orange"),
    ("Overdue", "purple"),
    ("Critical", "red"),
)
REPLICAS_UP = 'sum(up{job="$job"}) or vector(0)'


@dataclass(frozen=True)
class Scope:
    """The targets that a dashboard is about."""

    matcher: str

    def series(self, name: str, only: str = "") -> str:
        matchers = ", ".join(filter(None, ('job="$job"', self.matcher, only)))
        return f"rag_monitor_{name}{{{matchers}}}"

    def value(self, name: str, by: str = "rag_target", only: str = "") -> str:
        return f"max by ({by}) ({self.series(name, only)})"

    def milliseconds(self, name: str, by: str = "rag_target") -> str:
        """A timestamp, as Grafana's date units read it."""
        return f"1000 * {self.value(f'{name}_timestamp_seconds', by)}"

    def growth(self, name: str, window: str, by: str = "rag_target") -> str:
        """Counters come from the database and outlive pods, so a difference is exact where increase() would guess."""
        series = self.series(name)
        before = f"max by ({by}) ({series} offset {window}) or min by ({by}) (min_over_time({series}[{window}]))"
        return f"clamp_min({self.value(name, by)} - ({before}), 0)"

    def incidents(self, severity: str) -> str:
        only = f'severity="{severity}"'
        return self.value("incident_start_timestamp_seconds", only=only)

    def overdue(self) -> str:
        """As the RagMonitorRunOverdue rule has it."""
        due = self.value("next_run_timestamp_seconds")
        return f"time() - {due} > 3600 + 3 * ({self.value('last_run_duration_seconds')} or 0 * {due})"

    def unmeasured(self) -> str:
        last = self.value("last_run_timestamp_seconds")
        return f"{last} unless {self.value('last_success_timestamp_seconds')} >= {last}"

    def state(self) -> str:
        """An index into STATES: the gravest that applies."""
        conditions = (
            self.value("baseline"),
            f"{self.value('next_run_timestamp_seconds')} unless {self.value('baseline')}",
            self.incidents("warning"),
            self.unmeasured(),
            self.overdue(),
            self.incidents("critical"),
        )
        ranked = [f"{rank} * group by (rag_target) ({condition})" for rank, condition in enumerate(conditions)]
        return "\nor ".join(reversed(ranked))

    def change(self, by: str) -> str:
        return f"{self.value('score', by)} - {self.value('baseline', by)}"


SOME = Scope('rag_target=~"$targets"')
ONE = Scope('rag_target="$target"')
