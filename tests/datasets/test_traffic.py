from datetime import UTC, datetime

import pytest

from monitor.datasets.json_files import as_row
from monitor.datasets.rows import BadRow
from monitor.datasets.traffic import QueryReader
from monitor.domain.errors import InputError

NOW = datetime(2026, 3, 20, 12, tzinfo=UTC)


def read(columns=None, **values):
    return QueryReader(columns or {}, now=NOW).read(as_row("item 1", {"question": "Why?", **values}), "here")


@pytest.mark.parametrize(
    "written", ["2026-03-14T09:30:00Z", "2026-03-14 10:30:00+01:00", "2026-03-14 09:30", "1773480600", 1773480600000]
)
@pytest.mark.parametrize("column", ["time", "Timestamp", "created_at"])
def test_a_time_is_read_in_its_usual_spellings(column, written):
    assert read(**{column: written}).at == datetime(2026, 3, 14, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("values", "down"),
    [
        ({"feedback": "Thumbs down"}, True),
        ({"feedback": "👍🏽"}, False),
        ({"thumbs": -1}, True),
        ({"thumbs_up": False}, True),
        ({"thumbs_down": False}, False),
        ({"metadata": {"feedback": "up"}}, False),
        ({"feedback": ""}, None),
    ],
)
def test_feedback_is_read_however_the_log_words_it(values, down):
    assert read(**values).thumbs_down is down


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"time": "2031-01-01"}, "future"),
        ({"time": "03/04/2026"}, "either way round"),
        ({"feedback": "ask bob@example.com"}, "'ask [email]', which is neither up nor down"),
        ({"question": ""}, "question is missing"),
    ],
)
def test_a_bad_record_says_why_without_quoting_personal_data(values, cause):
    result = read(**values)
    assert isinstance(result, BadRow)
    assert cause in result.cause


def test_columns_can_be_mapped_or_left_unread():
    query = read({"user_group": "user.plan", "feedback": None}, user={"plan": "gold"}, feedback="So-so", tags={"a": 1})
    assert (query.user_group, query.thumbs_down) == ("gold", None)


def test_the_version_session_and_trace_are_read_and_never_cost_a_record():
    query = read(release="1.4", session_id=7, trace_id="ab12", model={"name": "small"})
    assert (query.version, query.session, query.trace_id, query.model) == ("1.4", "7", "ab12", None)


def test_a_blank_cell_is_an_answer_that_was_not_logged(tmp_path):
    (path := tmp_path / "log.csv").write_text("Question;Answer;Asked again\nWhy?;;yes\n")
    (query,) = QueryReader({}, now=NOW).read_file(path)
    assert (query.answer, query.asked_again) == (None, True)


def test_a_file_without_a_header_is_refused_without_quoting_personal_data(tmp_path):
    (path := tmp_path / "log.csv").write_text("I am bob@example.com,Hello\n")
    with pytest.raises(InputError, match=r"log\.csv: no column holds the question .*I am \[email\]"):
        list(QueryReader({}, now=NOW).read_file(path))


@pytest.mark.parametrize(("hour", "shared"), [(" 09:30", 2), ("", 0)])
def test_exports_may_overlap_if_their_records_have_a_time_of_day(tmp_path, hour, shared):
    def keys(*days):
        (path := tmp_path / "log.csv").write_text(
            "question,time\n" + "".join(f"Why?,2026-03-{d}{hour}\n" for d in days)
        )
        return {query.key for query in QueryReader({}, now=NOW).read_file(path)}

    first, second = keys(10, 11, 11), keys(11, 11, 12)
    assert (len(first), len(second), len(first & second)) == (3, 3, shared)
