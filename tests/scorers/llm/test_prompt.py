import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.grades import Score
from monitor.scorers.llm.prompt import BadVerdictError, read_rulings


def reply(verdict="partly", reason="Half of it."):
    return json.dumps({"correctness": {"reason": reason, "verdict": verdict}})


@pytest.mark.parametrize(
    "content",
    [
        f"```json\n{reply()}\n```",
        f"Here you are:\n{reply()}\nAnything else?",
        f"<think>Perhaps {reply('yes')}</think>\n{reply()}",
        f"Perhaps {reply('yes')}</think>\n```\n{reply()}```",
        f"{reply('yes')} or not</think>{reply()}",
        reply(" Partly"),
    ],
)
def test_a_verdict_is_read_past_fences_remarks_and_thinking(content):
    assert read_rulings(content, ["correctness"]) == {"correctness": Score(0.5, "Half of it.")}


@pytest.mark.parametrize(
    "content",
    [
        "",
        reply()[:-5],
        f"<think>Perhaps {reply()}",
        f"The answer says {reply('yes')} but I say {reply('no')}",
        *(reply(verdict) for verdict in (7, 1, True, None, "maybe")),
        reply(reason=" "),
        '{"faithfulness": {"reason": "x", "verdict": "yes"}}',
        '{"correctness": ' * 5000 + "1" + "}" * 5000,
    ],
    ids=lambda content: content[:60],
)
def test_a_cut_off_ambiguous_incomplete_or_out_of_range_reply_is_no_verdict(content):
    with pytest.raises(BadVerdictError):
        read_rulings(content, ["correctness"])


@pytest.mark.parametrize("quoted", ["</think>", "```", "}{"])
def test_a_reason_may_quote_markup(quoted):
    assert read_rulings(reply(reason=f"It says {quoted}."), ["correctness"])["correctness"].value == 0.5


@given(st.text(max_size=20), st.integers(0, len(reply())), st.integers(0, 8))
def test_a_damaged_reply_is_refused_or_keeps_its_verdict(noise, at, lost):
    with suppress(BadVerdictError):
        assert read_rulings(reply()[:at] + noise + reply()[at + lost :], ["correctness"])["correctness"].value == 0.5
