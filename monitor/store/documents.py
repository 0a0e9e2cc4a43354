"""The JSON forms of the values that several tables hold. Each takes milliseconds to build, so it is built once."""

from pydantic import TypeAdapter

from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.runs import Run

ANSWER, CASE, RUN = TypeAdapter(Answer), TypeAdapter(Case), TypeAdapter(Run)
