from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.schedule import Schedule, cron_fields

NEW_YORK = ZoneInfo("America/New_York")


def slots(expression, start, count, zone=NEW_YORK):
    schedule, moment, found = Schedule(cron_fields(expression), zone), start, []
    for _ in range(count):
        moment = schedule.next_after(moment)
        found.append(moment.astimezone(zone))
    return found


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 6 * * 1-5", "Mon Tue Wed Thu Fri Mon"),
        ("0 6 * * 7", "Sun Sun"),
        ("0 6 * * sun-tue", "Sun Mon Tue Sun"),
        ("@weekly", "Sun"),
    ],
)
def test_weekdays_mean_what_they_mean_in_cron(expression, days):
    saturday = datetime(2026, 2, 28, 12, tzinfo=NEW_YORK)
    assert [f"{slot:%a}" for slot in slots(expression, saturday, len(days.split()))] == days.split()


def test_a_day_of_the_month_and_a_weekday_each_fire():
    assert [slot.day for slot in slots("0 9 14 * fri", datetime(2026, 3, 1, tzinfo=NEW_YORK), 4)] == [6, 13, 14, 20]


def test_a_time_that_the_clocks_repeat_fires_once():
    assert [slot.day for slot in slots("30 1 * * *", datetime(2026, 10, 31, tzinfo=NEW_YORK), 3)] == [31, 1, 2]


def test_a_run_inside_the_repeated_hour_is_not_due_again_that_night():
    schedule, second_ten_past_one = Schedule("30 1 * * *", NEW_YORK), datetime(2026, 11, 1, 6, 10, tzinfo=UTC)
    assert not schedule.is_due(second_ten_past_one, second_ten_past_one + timedelta(hours=20))


def test_a_time_that_the_clocks_skip_still_fires_that_day():
    found = slots("30 2 * * *", datetime(2026, 3, 7, tzinfo=NEW_YORK), 3)
    assert [f"{slot:%d %H:%M}" for slot in found] == ["07 02:30", "08 03:00", "09 02:30"]


@pytest.mark.parametrize("start", [datetime(2026, 3, 8, 4, tzinfo=UTC), datetime(2026, 11, 1, 3, tzinfo=UTC)])
def test_an_hourly_schedule_stays_hourly_over_a_clock_change(start):
    assert [slot.timestamp() - start.timestamp() for slot in slots("@hourly", start, 6)] == [
        3600 * n for n in range(1, 7)
    ]


def test_a_new_target_is_due_at_once_and_missed_slots_make_one_run():
    schedule, now = Schedule("0 6 * * *", ZoneInfo("UTC")), datetime(2026, 3, 9, 12, tzinfo=UTC)
    assert schedule.is_due(None, now)
    assert schedule.is_due(now - timedelta(days=5), now)
    assert not schedule.is_due(now, now + timedelta(hours=17))
    assert schedule.runs_per_day(now) == 1


@pytest.mark.parametrize("expression", ["", "daily", "0 0 30 2 *", "* * * * * *", "61 * * * *", "@reboot"])
def test_what_cron_would_not_run_is_refused(expression):
    with pytest.raises(ValueError, match="cron"):
        cron_fields(expression)


@settings(max_examples=6 * settings().max_examples)
@given(
    st.lists(st.just("*") | st.text("0123456789*/,-L#", min_size=1, max_size=3), min_size=5, max_size=5),
    st.datetimes(datetime(2026, 1, 1), datetime(2028, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Europe/London", "America/Santiago"]),
)
def test_any_expression_is_refused_or_moves_forward(fields, start, zone):
    try:
        first, second = slots(" ".join(fields), start, 2, ZoneInfo(zone))
    except ValueError as error:
        assert "cron" in str(error)
    else:
        assert start.timestamp() < first.timestamp() < second.timestamp()
