import pytest

from monitor.diagnosis.rewording import RewordedPassage, reworded_by_all

OLD = "Bikes can be returned within 30 days. Invoices are due in 30 days. Ask the support team, or pay €1,200."
NEW = "Bikes can be returned within 60 days. Invoices are due in 30 days. Ask the care team, or pay €1,500."


@pytest.mark.parametrize(
    ("question", "reference", "reworded"),
    [
        ("How long can a bike be returned?", "Within 30 days of delivery.", "Within 60 days of delivery."),
        ("When are invoices due?", "They are due in 30 days.", "They are due in 30 days."),
        ("When are invoices due?", "30 days", "30 days"),
        ("How long can bikes be returned?", "30 days", "60 days"),
        ("Who helps?", "The support team; it costs €1,200.", "The care team; it costs €1,500."),
        ("Does it help?", "We support that for 130 days.", "We support that for 130 days."),
    ],
)
def test_only_the_words_that_the_reference_took_from_the_edited_place_change(question, reference, reworded):
    assert RewordedPassage(OLD, NEW).applied_to(reference, question) == reworded


def test_text_without_spaces_is_reworded_too():
    assert RewordedPassage("退货期限为三十天。", "退货期限为六十天。").applied_to("三十天内", "多久?") == "六十天内"


def test_a_reference_in_other_words_is_offered_the_new_sentence():
    assert RewordedPassage(OLD, NEW).new_sentence("How long can bikes be returned? A month.") == NEW[:37]


def test_a_reference_from_two_passages_follows_both():
    main, other = RewordedPassage(OLD, NEW), RewordedPassage("The excess is 150 euros.", "The excess is 190 euros.")
    reference = "Within 30 days.  The excess is 150 euros."
    assert (
        reworded_by_all(reference, "Can bikes be returned?", main, [other])
        == "Within 60 days.  The excess is 190 euros."
    )
