import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.thinking import without_thinking

BLOCKS = [
    "<think>{}</think>",
    "<Thinking>{}</THINKING>",
    "<thought>{}</thought>",
    "<reasoning>{}</reasoning>",
    "<scratchpad>{}</scratchpad>",
    "<seed:think>{}</seed:think>",
    "[THINK]{}[/THINK]",
    "◁think▷{}◁/think▷",
    "<|begin_of_thought|>{}<|end_of_thought|>",
    "<|START_THINKING|>{}<|END_THINKING|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
]


@pytest.mark.parametrize("block", BLOCKS)
def test_thinking_goes_whether_it_is_whole_opened_by_the_prompt_or_cut_off(block):
    opener, closer = block.split("{}")

    assert without_thinking(f"{opener}12?\nNo.{closer}\n\n24 months") == "24 months"
    assert without_thinking(f"12? No.{closer}24 months") == "24 months"
    assert without_thinking(f"\n{opener}Maybe 12") == ""


@pytest.mark.parametrize(
    "answer",
    [
        " 24 months\n",
        "Use the <think> tag.",
        "Wrap it in `<think>` and `</think>`.",
        "```xml\n<reasoning>Out of stock</reasoning>\n```",
        "I think so. <b>Thought</b> through.",
    ],
)
def test_an_answer_that_only_mentions_a_tag_is_left_whole(answer):
    assert without_thinking(answer) == answer


@given(st.sampled_from(BLOCKS), st.lists(st.sampled_from(["12", "`", "```", "\n", "<think>", "İ", "</b>"])))
def test_whatever_is_thought_leaves_the_answer_as_it_is(block, thoughts):
    answer = "Run `reset`:\n```\nreset\n```"
    assert without_thinking(block.format("".join(thoughts)) + answer) == answer
