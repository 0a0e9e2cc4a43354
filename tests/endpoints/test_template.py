import json
from urllib.parse import parse_qs, urlsplit

from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.cases import Case, Turn
from monitor.domain.text import storable
from monitor.endpoints.template import fill, fill_escaped, values_for

any_text = st.text(st.characters(exclude_categories=())) | st.sampled_from(['"}', "{{nonce}}", r"\1", "a&b=c#d\r\n"])
constants = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab{} "),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
).filter(lambda value: "{{" not in json.dumps(value))


@given(any_text, constants)
def test_a_question_stays_text_and_the_rest_of_the_body_is_untouched(question, constant):
    template = {"q": "{{question}}", "nested": [{"prompt": "Say: {{ question }}!"}], "constant": constant}
    body = fill(template, values_for(Case(id="1", question=question)))
    assert body == {"q": question, "nested": [{"prompt": f"Say: {question}!"}], "constant": constant}


@given(any_text)
def test_a_question_cannot_change_the_rest_of_a_url(question):
    url = fill_escaped("https://rag.example.com/ask?q={{question}}&k=3", values_for(Case(id="1", question=question)))
    assert parse_qs(urlsplit(url).query, keep_blank_values=True) == {"q": [storable(question)], "k": ["3"]}


@given(any_text)
def test_any_text_can_be_stored_once_cleaned(text):
    assert b"\0" not in storable(text).encode()


def test_history_is_sent_as_turns_or_as_text():
    values = values_for(
        Case(id="1", question="And abroad?", history=(Turn("user", "Free?"), Turn("assistant", "Yes.")))
    )
    system = {"role": "system", "content": "Be brief."}
    turns = [{"role": "user", "content": "Free?"}, {"role": "assistant", "content": "Yes."}]

    assert fill([system, "{{messages}}"], values) == [system, *turns, {"role": "user", "content": "And abroad?"}]
    assert fill({"history": "{{history}}"}, values) == {"history": turns}
    assert fill("{{history}}\n{{question}}", values) == "user: Free?\nassistant: Yes.\nAnd abroad?"
