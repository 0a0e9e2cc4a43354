import subprocess
import sys

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from monitor.channels.settings import AlertSettings
from monitor.domain.alert_kinds import Kind, Severity
from tests.channels.messages import message

HOOK = {"webhook_url": "https://hooks.example.com/SECRET"}
MAIL = {"host": "smtp.example.com", "from": "RAG <rag@example.com>", "to": "oncall@example.com"}


def alerts(**section):
    return AlertSettings.model_validate(section)


def test_only_critical_messages_page_by_default():
    settings = alerts(slack=HOOK, pagerduty={"routing_key": "key"})
    assert settings.routes(message()) == ["slack", "pagerduty"]
    assert settings.routes(message(severity=Severity.WARNING)) == ["slack"]


@pytest.mark.parametrize(
    ("filters", "routed"),
    [
        ({"targets": ["support", "sales"]}, True),
        ({"targets": "sales"}, False),
        ({"kinds": "quality_drop"}, True),
        ({"kinds": ["review_due"]}, False),
        ({"min_severity": "warning"}, True),
        ({"min_severity": "critical"}, False),
        ({"targets": "support", "kinds": "review_due"}, False),
    ],
)
def test_a_channel_gets_what_passes_all_its_filters(filters, routed):
    assert bool(alerts(slack=HOOK | filters).routes(message(severity=Severity.WARNING))) is routed


def test_a_severity_can_be_overridden_for_one_kind():
    settings = alerts(severities={"judge_failing": "critical"})
    assert settings.severity_of(Kind.JUDGE_FAILING) is Severity.CRITICAL
    assert settings.severity_of(Kind.JUDGE_DRIFT) is Severity.WARNING


@given(st.permutations([{"webhook_url": f"https://hooks.example.com/SECRET{n}"} for n in range(4)]))
def test_reordering_or_shortening_a_list_redirects_no_queued_message(hooks):
    before = dict(alerts(slack=sorted(hooks, key=str)).named_channels())
    after = dict(alerts(slack=hooks[1:]).named_channels())
    assert len(before) == 4
    assert all(before[name] == channel and "SECRET" not in name for name, channel in after.items())


def test_a_named_channel_keeps_its_name_when_its_url_is_rotated():
    for url in ("https://hooks.example.com/old", "https://hooks.example.com/new"):
        assert alerts(slack=[HOOK, {"name": "team", "webhook_url": url}]).routes(message())[1] == "slack:team"


def test_a_destination_listed_under_two_filters_gets_a_message_once():
    assert len(alerts(slack=[HOOK | {"targets": "support"}, HOOK | {"kinds": "quality_drop"}]).routes(message())) == 1


def test_a_misspelt_target_in_a_filter_is_named():
    with pytest.raises(ValueError, match=r"alerts\.slack\.targets: entry 1 is not the name"):
        alerts(slack=HOOK | {"targets": "suport"}).require_known_targets(["support"])


def test_the_line_break_that_ends_a_secret_file_is_dropped():
    assert alerts(pagerduty={"routing_key": "key\n"}).pagerduty[0].routing_key.get_secret_value() == "key"


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"slack": {"webhook_url": "hooks.example.com/SECRET"}}, "starts with https://"),
        ({"slack": {"webhook_url": "https://example.com:SECRET/"}}, "starts with https://"),
        ({"slack": {"webhook_url": "https://slack.com/api/chat.postMessage?token=SECRET"}}, "incoming webhook"),
        ({"slack": {"webhook_url": ""}}, "not empty"),
        ({"slack": HOOK | {"targets": []}}, "at least 1"),
        ({"slack": HOOK | {"ca_file": "nowhere.pem"}}, "no such file"),
        ({"slack": [HOOK | {"name": "a"}, {"webhook_url": "https://example.com", "name": "a"}]}, "called slack:a"),
        ({"webhook": {"url": "https://example.com", "headers": {"Key": "SECRET\nHost: x"}}}, "one line"),
        ({"email": MAIL | {"to": "a@example.com, b@example.com"}}, "several as a list"),
        ({"email": MAIL | {"password": "SECRET"}}, "both username and password"),
        ({"email": MAIL | {"username": "u", "password": "SECRET", "security": "none"}}, "unencrypted"),
    ],
)
def test_a_mistake_is_explained_once_and_without_the_secret(section, complaint):
    with pytest.raises(ValidationError, match=complaint) as caught:
        alerts(**section)
    assert caught.value.error_count() == 1
    assert "SECRET" not in str(caught.value)


def test_the_schema_takes_one_mapping_or_a_list():
    schema = jsonschema.Draft202012Validator(AlertSettings.model_json_schema())
    assert schema.is_valid({"slack": HOOK, "email": [MAIL]})
    assert not schema.is_valid({"slack": {"url": "https://example.com"}})


def test_reading_the_settings_loads_no_client():
    code = "import sys, monitor.channels.settings; print({'httpx', 'jinja2', 'aiosmtplib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
