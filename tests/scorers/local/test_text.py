import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.scorers.local.child.markdown import statements
from monitor.scorers.local.child.quantities import in_units_of, quantities, unmatched
from monitor.scorers.local.child.text import sentences, terms, words
from monitor.scorers.local.settings import SasSettings


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1,250", "one thousand two hundred and fifty"),
        ("2.5 million", "2.500.000"),
        ("1.500 Euro", "€1500"),
        ("1.250,50 Euro", "€1,250.50"),
        ("1 200 €", "1200 euros"),
        ("50\u202f000 dollars", "$50k"),
        ("$4.2M", "$4.2 million"),
        ("£1.5bn", "£1,500 million"),
        ("2,5 Millionen Euro", "2.500.000 Euro"),
        ("3,5 %", "3.5 percent"),
        ("two weeks", "14 days"),
        ("a 48-hour delay", "2 days"),
        ("1 GB", "1024 MB"),
        ("2019-03-04", "4th of March 2019"),
        ("15.01.2019", "Jan. 15, 2019"),
        ("18:00", "6 pm"),
        ("12:30 a.m.", "00:30"),
        (".5 mg", "0.5 mg"),
        ("२४", "24"),
        ("1951\u201352", "1951 to 1952"),
    ],
)
def test_one_quantity_written_two_ways_is_the_same(one, other):
    assert quantities(one)
    assert unmatched(one, other) == unmatched(other, one) == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("30 days", "31 days"),
        ("5 mg", "5 g"),
        ("$5", "£5"),
        ("-4", "4"),
        ("4.99", "499"),
        ("2019-04-03", "2019-03-04"),
        ("-$200", "$200"),
        (".5 mg", "5 mg"),
        ("6 am", "18:00"),
        ("3-5 days", "35 days"),
    ],
)
def test_quantities_that_differ_are_told_apart(one, other):
    assert unmatched(one, other) and unmatched(other, one)


@pytest.mark.parametrize("text", ["auf mobilen Geräten", "Realitäten", "tenían", "una canción, tenéis", "sixième"])
def test_a_number_word_beside_an_accented_letter_is_no_number(text):
    assert quantities(text) == []


@given(st.integers(0, 10**12))
def test_thousands_separators_change_nothing(number):
    assert words(f"{number:,}") == words(str(number)) == [str(number)]


def test_a_space_between_two_numbers_and_a_length_in_metres_are_read_as_such():
    assert [each.value for each in quantities("rooms 101 102, and a 4.2m cable")] == [101, 102, 4.2]


def test_abbreviations_and_ordinals_do_not_end_a_sentence():
    text = "Dr. J. Smith paid $3.50, e.g. in cash. Er kam am 3. Mai an.\n1. Open it\n- 你好。再见。"
    assert sentences(text) == [
        "Dr. J. Smith paid $3.50, e.g. in cash.",
        "Er kam am 3. Mai an.",
        "Open it",
        "你好。",
        "再见。",
    ]


def test_citations_are_no_part_of_a_claim():
    assert statements("Based on the provided passages, it takes **30 days** [2] (Passage 1).") == ["it takes 30 days."]


@given(
    st.lists(st.one_of(st.text(max_size=5), st.sampled_from(["one ", "million ", "1,", "5.", "$", " and ", "-", "K"])))
)
def test_any_text_can_be_read(parts):
    text = "".join(parts)
    assert all(statements(text)) and all(terms(text))
    assert unmatched(text, text) == []
    assert in_units_of(text, "no figures") == "no figures"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("### Steps\n\n**Step 1:** Boil it.", ["Steps:", "Boil it."]),
        ("**Costs**\n- It is *free*.", ["Costs:", "It is free."]),
        ("See the [guide](https://a.example/12) ([faq](https://a.example/3)).", ["See the guide."]),
        ("| Plan | Price |\n|---|---|\n| Pro | $12 |", ["Plan: Pro, Price: $12."]),
        ("Run:\n```sh\n# list\nls  *.py\n```", ["Run:", "# list ls *.py"]),
        ("It is ~~$9~~ 2*3*4 in <region>.", ["It is 2*3*4 in <region>."]),
        ("24.", ["24."]),
        ("3. Mai 2020", ["3. Mai 2020"]),
    ],
)
def test_markdown_is_read_for_what_it_is(text, said):
    assert statements(text) == said


@given(
    st.lists(st.sampled_from([*"#*`|[]()>-:\n", "\n\n", "1. ", "|-|", "Sources:", " a ", "    ", "```"]), max_size=30)
)
def test_any_markdown_can_be_read(parts):
    assert all(statements("".join(parts)))


def test_a_sentence_without_end_is_cut_and_none_of_it_is_lost():
    text = " ".join(f"word{number}" for number in range(2000))
    assert " ".join(sentences(text)) == text
    assert max(map(len, sentences(text))) < 700


def test_a_model_folder_is_found_beside_the_configuration(tmp_path):
    settings = SasSettings.model_validate({"model": "./models/sas"}, context={"folder": tmp_path})
    assert settings.model == str(tmp_path.resolve() / "models/sas")


@pytest.mark.parametrize(
    "citation",
    [
        " [ID:0]",
        " [Source: Shipping, p. 12]",
        "<sup>2</sup>",
        "\n\nSources:\n- faq.pdf (page 3)\n- a.md",
        "\n**References**\n\n[1] Guide, p. 12",
    ],
)
def test_citations_are_no_part_of_an_answers_statements(citation):
    assert statements(f"Delivery takes 3 days{citation}\n\nIt is free.") == ["Delivery takes 3 days", "It is free."]
