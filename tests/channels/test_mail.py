import email
import email.policy
import re

import pytest
from hypothesis import example, given, settings

from monitor.channels.mail import compose
from monitor.channels.settings import EmailSettings
from monitor.domain.alerts import DeliveryError
from tests.channels.messages import FINDING, HOSTILE, any_message, filled_with, message, opened, recovery, send
from tests.support.http import free_port
from tests.support.services import mailpit_server

SETTINGS = EmailSettings.model_validate({"host": "localhost", "from": "rag@example.com", "to": "oncall@example.com"})


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
async def test_an_alert_arrives_as_text_and_html(security):
    with mailpit_server(security) as mailpit:
        people = {"from": "Qualität <rag@example.com>", "to": ["a@example.com", "Bee <b@example.com>"]}
        await send(message(target="größe"), email=mailpit.settings | people)
        (mail,) = mailpit.messages()
    assert mail["Subject"] == "[CRITICAL] Quality drop: größe (correctness 0.74, baseline 0.83)"
    assert [person["Address"] for person in mail["To"]] == ["a@example.com", "b@example.com"]
    for part in (FINDING.summary, "0.41", FINDING.examples[0].before, FINDING.examples[0].after, "/runs/41", "silence"):
        assert part in mail["Text"]
        assert part in mail["HTML"]


@pytest.mark.parametrize(
    ("change", "complaint", "retryable"),
    [
        ({"password": "WRONG-SECRET"}, "535: the login was refused", False),
        ({"username": None, "password": None}, "530", False),
        ({"ca_file": None}, "certificate is not trusted", True),
        ({"host": "localhost"}, "certificate is not trusted", True),
        ({"ca_file": __file__}, "cannot be read as PEM", True),
        ({"security": "tls"}, r"security: tls\) could not be reached", True),
    ],
)
async def test_a_wrong_setting_is_explained_and_nothing_is_sent(mailpit, change, complaint, retryable):
    with pytest.raises(DeliveryError, match=complaint) as caught:
        await send(message(), email=mailpit.settings | change)
    assert caught.value.retryable is retryable
    assert "SECRET" not in str(caught.value)
    assert mailpit.messages() == []


async def test_a_server_without_starttls_is_not_spoken_to_in_the_clear():
    with mailpit_server("none") as mailpit:
        with pytest.raises(DeliveryError, match=r"does not offer STARTTLS.*`security: none`"):
            await send(message(), email=mailpit.settings | {"security": "starttls"})
        assert mailpit.messages() == []


async def test_a_server_that_is_down_is_worth_a_retry():
    with pytest.raises(DeliveryError, match="connection refused") as caught:
        await send(message(), email=SETTINGS.model_copy(update={"host": "127.0.0.1", "port": free_port()}))
    assert caught.value.retryable


@pytest.mark.parametrize(("code", "retryable"), [(451, True), (550, False)])
async def test_a_refused_recipient_is_named(mailpit, code, retryable):
    mailpit.refuse(code)
    with pytest.raises(DeliveryError, match=rf"oncall@example.com \({code}\)") as caught:
        await send(message(), email=mailpit.settings)
    assert caught.value.retryable is retryable


async def test_one_bad_address_is_reported_and_keeps_the_mail_from_nobody_else():
    with mailpit_server(more_options="--smtp-allowed-recipients ^oncall@") as mailpit:
        with pytest.raises(DeliveryError, match=r"gone@example.com \(550\); the other recipients got the message"):
            await send(message(), email=mailpit.settings | {"to": ["gone@example.com", "oncall@example.com"]})
        assert len(mailpit.messages()) == 1


async def test_a_probe_logs_in_and_sends_nothing(mailpit):
    both = [mailpit.settings | {"name": "right"}, mailpit.settings | {"name": "wrong", "password": "x"}]
    live = opened(email=both)
    assert await live.probe("email:right")
    with pytest.raises(DeliveryError, match="535"):
        await live.probe("email:wrong")
    assert mailpit.messages() == []


def test_a_retry_is_the_same_mail_and_a_recovery_joins_its_thread():
    first, again, last = (compose(each, SETTINGS) for each in (message(), message(), recovery()))
    assert first["Message-ID"] == again["Message-ID"] != last["Message-ID"]
    assert first["References"] == last["References"]


@settings(max_examples=25)
@given(any_message)
@example(filled_with(HOSTILE))
@example(filled_with("=?utf-8?q?x=0D=0ABcc:_x@y.z?="))
@example(filled_with('"' * 4000, 12))
def test_quoted_text_adds_no_header_or_element_and_the_mail_stays_small(alert):
    raw = compose(alert, SETTINGS).as_bytes()
    mail, typical = email.message_from_bytes(raw, policy=email.policy.default), compose(message(), SETTINGS)
    html = mail.get_body(("html",)).get_content()
    assert mail.keys() == typical.keys()
    assert set(re.findall(r"<(\w+)", html)) <= set(re.findall(r"<(\w+)", typical.get_body(("html",)).get_content()))
    assert max(map(len, raw.splitlines())) <= 998
    assert len(html.encode()) < 100_000  # Gmail cuts a mail off at 102 KB
