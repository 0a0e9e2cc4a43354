from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
from hypothesis import given
from hypothesis import strategies as st

from monitor.store import cache
from monitor.web.login_limit import MAX_ADDRESSES, MAX_WRONG_TOKENS, WINDOW_SECONDS, LoginLimit
from tests.web.site import HTML, configure, open_site, serving

TOKEN = "a-long-random-token"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_guessing_is_limited_while_sessions_probes_and_other_addresses_go_on(config_file):
    with serving(config_file, token=TOKEN) as address, httpx.Client(base_url=address, trust_env=False) as on_call:

        def send(method, path, **options):
            return httpx.request(method, address + path, trust_env=False, verify=False, **options)

        def guess(number):
            if number % 2:
                return send("POST", "/sign-in", data={"token": f"guess {number}"}).status_code
            return send("GET", "/api/targets", headers=bearer(f"guess-{number}")).status_code

        assert {send("GET", "/api/targets", headers=bearer("stale")).status_code for _ in range(30)} == {401}
        assert on_call.post("/sign-in", data={"token": TOKEN}).status_code == 303
        with ThreadPoolExecutor(10) as threads:
            statuses = list(threads.map(guess, range(30)))

        assert (statuses.count(401), statuses.count(429)) == (MAX_WRONG_TOKENS - 1, 31 - MAX_WRONG_TOKENS)
        by_header = send("GET", "/api/targets", headers=bearer(TOKEN))
        by_form = send("POST", "/sign-in", data={"token": TOKEN}, headers=HTML)
        for refused in by_header, by_form:
            assert refused.status_code == 429 and "Too many wrong tokens" in refused.text
            assert 0 < int(refused.headers["retry-after"]) <= WINDOW_SECONDS
        assert on_call.get("/api/targets").status_code == 200
        assert {send("GET", path).status_code for path in ("/metrics", "/healthz", "/readyz")} == {200}
        assert send("GET", "/api/targets", headers=bearer(TOKEN) | {"X-Forwarded-For": "192.0.2.7"}).status_code == 200


def test_a_session_holds_across_restarts_but_the_token_alone_does_not_make_one(tmp_path, rag, judge, database_url):
    (tmp_path / "other").mkdir()
    ours = configure(tmp_path, rag.url, judge, server={"token": TOKEN}, database=database_url)
    with open_site(ours) as site:
        cookies = site.client(follow_redirects=False).post("/sign-in", data={"token": TOKEN}).cookies
        site.query(cache.forget, datetime.now(UTC) + timedelta(days=365))
    for config_file, status in (
        (ours, 200),
        (configure(tmp_path / "other", rag.url, judge, server={"token": TOKEN}), 401),
    ):
        with open_site(config_file) as site:
            assert site.client(cookies=dict(cookies)).get("/api/targets").status_code == status


@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 40)), min_size=30))
def test_no_window_holds_more_new_guesses_than_the_limit_and_the_stated_wait_is_enough(attempts):
    guesses, now, counted = LoginLimit(), 0, {}
    for pause, token in attempts:
        now += pause // 10 if token % 8 else pause
        if wait := guesses.seconds_to_wait("192.0.2.1", now):
            assert guesses.seconds_to_wait("192.0.2.1", now + wait) == 0
        else:
            guesses.count("192.0.2.1", str(token), now)
            counted.setdefault(token, now)
            assert sum(now - at < WINDOW_SECONDS for at in counted.values()) <= MAX_WRONG_TOKENS


def test_an_ipv6_network_is_one_address_and_the_oldest_address_makes_way():
    guesses = LoginLimit()
    for number in range(MAX_WRONG_TOKENS):
        guesses.count(f"2001:db8::{number}", str(number), 0)
        guesses.count("::ffff:192.0.2.1", str(number), 0)
    waits = [guesses.seconds_to_wait(each, 1) for each in ("2001:db8::ff", "192.0.2.1", "2001:db8:1::", "::ffff:1:2")]
    assert waits == [WINDOW_SECONDS - 1] * 2 + [0] * 2

    for number in range(MAX_ADDRESSES - 1):
        guesses.count(f"address {number}", "guess", 1)
    assert [bool(guesses.seconds_to_wait(each, 1)) for each in ("2001:db8::", "192.0.2.1")] == [False, True]


def test_nobody_can_lock_out_a_token_that_is_too_long_to_guess(tmp_path, rag, judge):
    token = "0f3a9c7e" * 4
    with open_site(configure(tmp_path, rag.url, judge, server={"token": token})) as site:
        client, tried = site.client(), [*map(str, range(2 * MAX_WRONG_TOKENS)), token]
        statuses = [client.get("/api/targets", headers=bearer(each)).status_code for each in tried]
    assert statuses == [401] * 2 * MAX_WRONG_TOKENS + [200]
