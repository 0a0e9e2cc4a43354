import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.metrics import metric_named
from monitor.domain.text_limits import cut_short, size_of, within_limits
from monitor.domain.tool_metrics import tool_calls
from monitor.domain.tools import ToolCall


def call(name="get_order", **arguments):
    return ToolCall(name, json.dumps(arguments) if arguments else "")


def scored(expected, made):
    return tool_calls(
        Item(Case(id="a", question="?", expected_tools=tuple(expected)), Answer(text="", tool_calls=tuple(made)))
    )


@pytest.mark.parametrize(
    ("expected", "made", "value", "reason"),
    [
        ([call(id="7", gift="True")], [call("search"), call(id=7.0, gift=True, more=1)], 1, ""),
        ([call(where={"zip": "007"})], [call(where={"zip": "007", "city": "Bonn"})], 1, ""),
        ([call(zip="007")], [call(zip=7)], 0, "It called get_order(zip=7), not get_order(zip=007)."),
        (
            [call(ids=[1, 2])],
            [call(ids=[1, 2, 3])],
            0,
            "It called get_order(ids=[1, 2, 3]), not get_order(ids=[1, 2]).",
        ),
        ([call(), call(id=7)], [call(id=7), call(id=8)], 1, ""),
        ([call(), call()], [call()], 0.5, "It called get_order less often than expected."),
        ([call("search"), call()], [call()], 0.5, "It did not call search."),
        ([call(id=7)], [ToolCall("get_order", '{"id": ')], 0, 'It called get_order({"id": ), not get_order(id=7).'),
    ],
)
def test_the_score_is_the_share_of_expected_calls_that_were_made(expected, made, value, reason):
    score = scored(expected, made)
    assert (score.value, score.reason) == (value, reason)


@given(st.data(), st.lists(st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)), min_size=1, max_size=6))
def test_calls_meet_any_part_of_themselves_in_any_order(data, arguments):
    looser = [call(**{key: value for key, value in each.items() if data.draw(st.booleans())}) for each in arguments]
    assert scored(looser, data.draw(st.permutations([call(**each) for each in arguments]))).value == 1


def test_a_reply_that_is_only_a_call_is_wrong_unless_the_call_is_all_that_was_expected():
    answer, relevance = Answer(text="", tool_calls=(call(),)), metric_named("answer_relevance")
    assert relevance.why_skipped(Case(id="a", question="?", expected_tools=(call(),)), answer)
    assert not relevance.why_skipped(Case(id="a", question="?"), answer)


def test_results_too_long_to_keep_fail_what_would_read_them():
    answer = within_limits(Answer(text="Yes.", tool_calls=(ToolCall("dump", result="x" * 2_000_000),) * 2))

    assert size_of(answer) < 5000
    assert [bool(cut_short([name], answer)) for name in ("faithfulness", "tool_calls", "correctness")] == [
        True,
        True,
        False,
    ]
