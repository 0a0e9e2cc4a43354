import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from monitor.datasets.masking import masked, masked_message
from monitor.datasets.rows import quoted

PHONES = [
    "+1 (415) 555-2671",
    "(415) 555-2671",
    "415.555.2671",
    "555-123-4567",
    "555-0134",
    "4155552671",
    "4155552671.0",
    "+44 20 7946 0958",
    "020 7946 0958",
    "+49 (0)30 / 123456",
    "030 123456",
    "06 12 34 56 78",
    "06.12.34.56.78",
    "612 345 678",
    "98765 43210",
    "(+34) 612\u00a0345\u00a0678",
    "415\u2011555\u20112671",
    "\uff10\uff19\uff10-\uff11\uff12\uff13\uff14-\uff15\uff16\uff17\uff18",
]


@pytest.mark.parametrize("number", PHONES)
def test_a_phone_number_is_masked_as_any_country_writes_it(number):
    assert masked(f"It is {number}, thanks") == "It is [phone], thanks"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mail o'brien+x@mail.example.co.uk.", "Mail [email]."),
        ("jürgen@münchen.de or a%40b.org", "[email] or [email]"),
        ("请发到bob@example.com谢谢13812345678好", "请发到[email]谢谢[phone]好"),
        ("用户@例子.中国", "[email]"),
        ("4111 1111 1111 1111", "[card]"),
        ("amex 3782-822463-10005!", "amex [card]!"),
        ("4111111111111111 12/27 123", "[number]"),
        ("4111 1111 1111 1112", "[number]"),
        ("my phone is 91234567", "my phone is [phone]"),
        ("to DE89370400440532013000 or GB29 NWBK 6016 1331 9268 19.", "to [number] or [number]."),
        ("Why is sk-proj-abcdefgh12345678abcd refused?", "Why is [secret] refused?"),
        ("curl -H 'Authorization: Bearer abcdefgh12345678'", "curl -H 'Authorization: Bearer [secret]'"),
        ("postgres://bob:hunter2@db.example.com/x", "postgres://bob:[secret]@db.example.com/x"),
        ("My password is Tr0ub4dor&3. Why?", "My password is [secret]. Why?"),
        ('api_key="a1b2c3d4" fails', 'api_key="[secret]" fails'),
        ("on 2024-01-31 415-555-2671", "on [number]"),
    ],
)
def test_addresses_and_cards_are_masked_wherever_they_stand(text, expected):
    assert masked(text) == masked(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "From 1973-1974 and (1914\u20131918), in 2020 2021 2022",
        "On 2024-01-31 10:30, 31.01.2024 or 01/31/2024 - 02/15/2024",
        "It costs 1,250,000 or 1 250 000 or 1.250.000.000 or 12345678.50",
        "Pi is 3.14159265358, version 1.10.2, order 4471902, error 0x80070005",
        "**Password:** at least 12 characters. Your password is case-sensitive. A password is 8-character text.",
        "Reset your password: https://example.com/v2/reset. The key: refund-policy-2024-v2, part AB12345678901234",
        "Follow @support, 5 items @ 3.50",
    ],
)
def test_dates_amounts_and_short_numbers_stay(text):
    assert masked(text) == text


@example(45, "+1\u00a0415\u00a05552671")  # cut inside an escape
@given(st.integers(0, 70), st.sampled_from(["jane.doe@example.com", "4111 1111 1111 1111", "+1\u00a0415\u00a05552671"]))
def test_an_error_that_cuts_a_value_short_keeps_no_part_of_it(start, secret):
    message = masked_message(f"holds {quoted('x' * start + ' ' + secret)}, which is wrong")
    assert not any(part in message for part in ("jane", "411", "415"))


@given(st.text(), st.emails(), st.text())
def test_no_address_survives_in_any_text(before, address, after):
    if address.partition("@")[0][-1].isalnum():
        assert address not in masked(f"{before} {address} {after}")


@pytest.mark.parametrize("unit", ["a", "a@", "a.", "1 ", "2020 ", "1.", "@a-", "%40", "字", "secret:", "AB12 "])
def test_a_huge_run_of_one_pattern_is_got_through(unit):
    assert masked(unit * 100_000 + " bob@example.com").endswith(" [email]")


@pytest.mark.parametrize("headers", ["", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B2C3D\n\n"])
@pytest.mark.parametrize("lines", [1, 10_000])
def test_a_private_key_is_masked_whole(headers, lines):
    begin, end = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY----- fails"
    body = "bm90IGEga2V5+/\n" * lines
    assert masked(f"{begin}\n{headers}{body}{end}") == f"{begin}[secret]{end}"
