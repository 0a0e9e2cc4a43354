from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.detection.changed_system import led_by
from monitor.diagnosis.causes import diagnose
from monitor.diagnosis.symptoms import Change, source_diff
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Drop, Finding, Status
from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case, Turn
from monitor.domain.grades import Score
from monitor.domain.runs import Ask

MARCH_3 = datetime(2026, 3, 3, 6, tzinfo=UTC)
ONSET = MARCH_3 + timedelta(days=1)
POLICY = "Customers may return a bike within 30 days of delivery. Paint is extra."
REFUNDS, SHIPPING, HOURS = ("refund-policy.md", POLICY), ("shipping.md", "Shipping is free."), ("faq.md", "Open daily.")
RIGHT, WRONG, SORRY = "Within 30 days.", "Paint is extra.", "I cannot say."


def ask(text=RIGHT, sources=(REFUNDS, SHIPPING), *, faithful=1.0, version=None):
    answer = Answer(
        text=text,
        document_ids=tuple(name for name, _ in sources),
        contexts=tuple(passage for _, passage in sources),
        system_version=version,
    )
    grades = {
        "correctness": Score(float(text == RIGHT), "The judge's reason."),
        "no_false_decline": Score(float(text != SORRY)),
        "faithfulness": Score(faithful),
    }
    case = Case(id="q", question="How long?", reference_answer="30 days", relevant_document_ids=("refund-policy.md",))
    return Ask(case=case, reply=answer, grades=grades)


def changes(count, after, before=None, *, name="q"):
    def numbered(each, number):
        return replace(each, case=replace(each.case, id=f"{name}{number}"))

    return [
        Change(before=numbered(before or ask(), number), before_at=MARCH_3, after=numbered(after, number))
        for number in range(count)
    ]


def without(changes, *hidden):
    def strip(each):
        reply = replace(each.reply, **{name: None for name in ("contexts", "document_ids") if name in hidden})
        case = replace(each.case, relevant_document_ids=()) if "relevant" in hidden else each.case
        return Ask(case=case, reply=reply, grades={k: v for k, v in each.grades.items() if k not in hidden})

    return [replace(change, before=strip(change.before), after=strip(change.after)) for change in changes]


def diagnosed(broken, steady=(), *, cases_lost=None, markers=()):
    drop = (len(broken) if cases_lost is None else cases_lost) / max(len(broken) + len(steady), 1)
    finding = Finding(
        kind=Kind.QUALITY_DROP,
        status=Status.FIRING,
        summary="Correctness fell.",
        drops=(Drop(metric="correctness", value=1 - drop, expected=1),),
        cases=tuple(change.after.case.id for change in broken),
        onset=ONSET,
    )
    return led_by(diagnose(finding, broken, steady, markers=markers), ())


LOST = ask(SORRY, (SHIPPING, HOURS))
SPOILT = ask(WRONG)
REFUSED = ask(SORRY)
EDITED = ask("Within 14 days.", (("refund-policy.md", POLICY.replace("30", "14")), SHIPPING))
FAULTS = {Cause.RETRIEVAL: LOST, Cause.GENERATION: SPOILT, Cause.REFUSALS: REFUSED, Cause.SOURCES_CHANGED: EDITED}
HEALTHY = changes(60, ask(), name="ok")


def test_a_lost_document_is_named_with_the_day_it_was_last_seen():
    finding = diagnosed(changes(1, ask(WRONG, (HOURS, SHIPPING)), ask(sources=(HOURS,)), name="x") + changes(11, LOST))

    assert finding.cause is Cause.RETRIEVAL
    assert finding.summary == (
        "Retrieval: 11 of the 12 broken questions no longer get refund-policy.md, last retrieved on 3 March."
    )
    assert finding.notes[0] == "Correctness fell."
    example = finding.examples[0]
    assert (example.case_id, example.before, example.after) == ("q0", RIGHT, SORRY)
    assert example.reason == "The judge's reason."


def test_a_document_that_other_questions_still_get_is_not_said_to_be_gone():
    assert "last retrieved" not in diagnosed(changes(5, LOST), HEALTHY).summary


def test_an_edit_to_a_source_is_quoted():
    assert '("within 30 days" is now "within 14 days")' in diagnosed(changes(5, EDITED)).summary


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize("hidden", [(), ("document_ids",), ("relevant",), ("faithfulness", "document_ids")])
def test_each_fault_is_told_apart_as_long_as_there_are_passages(cause, hidden):
    assert diagnosed(without(changes(8, FAULTS[cause]), *hidden), without(HEALTHY, *hidden)).cause is cause


@pytest.mark.parametrize("cause", [Cause.RETRIEVAL, Cause.GENERATION, Cause.REFUSALS])
@pytest.mark.parametrize("hidden", [("contexts",), ("contexts", "relevant")])
def test_document_ids_alone_tell_three_of_them_apart(cause, hidden):
    assert diagnosed(without(changes(8, FAULTS[cause]), *hidden), without(HEALTHY, *hidden)).cause is cause


def test_an_endpoint_that_shows_no_sources_gets_no_guess():
    finding = diagnosed(without(changes(8, SPOILT), "contexts", "document_ids"))
    assert finding.cause is Cause.UNKNOWN
    assert "shows no sources" in finding.summary


def test_without_decline_grades_a_refusal_is_known_by_its_usual_wording():
    out_of_scope = replace(REFUSED, case=Case(id="x", question="Who?", should_decline=True), grades={})
    steady = changes(3, out_of_scope, out_of_scope, name="x")
    assert diagnosed(without(changes(8, REFUSED), "no_false_decline"), steady).cause is Cause.REFUSALS


def test_a_system_that_never_cites_sources_in_a_refusal_is_not_blamed_for_losing_them():
    bare = ask(SORRY, ())
    finding = diagnosed(changes(8, bare), HEALTHY + changes(3, bare, bare, name="x"))
    assert finding.cause is Cause.REFUSALS
    assert any("retrieval may be behind" in note for note in finding.notes)


def test_an_empty_index_is_a_fault_of_retrieval_even_in_such_a_system():
    bare = ask(SORRY, ())
    finding = diagnosed(changes(8, bare), changes(3, bare, bare, name="x"))
    assert finding.summary == "Retrieval: all 8 broken questions now get no sources at all."


def test_answering_what_should_be_declined_is_reported_under_refusals():
    case = Case(id="x", question="Who?", should_decline=True)
    before = replace(REFUSED, case=case, grades={"appropriate_decline": Score(1)})
    after = replace(SPOILT, case=case, grades={"appropriate_decline": Score(0)})
    assert diagnosed(changes(4, after, before)).summary.endswith("should be declined, and are now answered.")


@pytest.mark.parametrize("cause", FAULTS)
def test_flaky_questions_that_outnumber_the_real_ones_do_not_hide_the_cause(cause):
    broken = changes(12, SPOILT, name="flaky") + changes(1, LOST, name="unlucky") + changes(7, FAULTS[cause])
    assert diagnosed(broken, HEALTHY, cases_lost=7).cause is cause


@pytest.mark.parametrize(("wavered", "mentioned"), [(True, False), (False, True)])
def test_generation_is_a_second_lead_only_for_questions_that_never_had_a_bad_answer(wavered, mentioned):
    spoilt = [replace(change, wavered=wavered) for change in changes(6, SPOILT, name="other")]
    finding = diagnosed(changes(10, LOST) + spoilt, HEALTHY)
    assert finding.cause is Cause.RETRIEVAL
    assert any(note.startswith("Generation") for note in finding.notes) is mentioned


def test_losing_a_source_explains_nothing_where_healthy_questions_lose_them_too():
    hidden = ("contexts", "relevant")
    broken, steady = changes(8, ask(WRONG, (REFUNDS, HOURS))), changes(60, ask(RIGHT, (REFUNDS, HOURS)), name="ok")
    assert diagnosed(without(broken, *hidden), without(steady, *hidden)).cause is Cause.UNKNOWN


@pytest.mark.parametrize(
    ("passage", "cause"),
    [("Customers may return a bike", Cause.RETRIEVAL), (f"# Refunds\n{POLICY}", Cause.GENERATION)],
)
def test_new_chunking_is_blamed_only_if_it_cut_the_answer_off(passage, cause):
    assert diagnosed(changes(5, ask(WRONG, (("refund-policy.md", passage),)))).cause is cause


def test_a_similar_passage_from_another_document_is_not_taken_for_an_edit():
    other_plan = ask("Within 14 days.", (("outlet.md", POLICY.replace("30", "14")),))
    assert diagnosed(without(changes(5, other_plan), "relevant")).cause is Cause.RETRIEVAL


def test_one_word_slipped_into_a_source_is_an_edit():
    negated = POLICY.replace("may", "may not")
    before, after = (ask(text, (("refund-policy.md", text),)) for text in (POLICY, negated))
    assert '"may return" is now "may not return"' in diagnosed(changes(5, after, before)).summary


def test_a_chinese_edit_is_found():
    before, after = (ask(f"{days}天", (("a", f"顾客可以在收货后{days}天内退货。"),)) for days in ("三十", "十四"))
    assert diagnosed(changes(5, after, before)).cause is Cause.SOURCES_CHANGED


def test_a_document_pushed_down_the_ranking_is_a_fault_of_retrieval():
    assert "ranked lower" in diagnosed(changes(5, ask(WRONG, (SHIPPING, REFUNDS))), HEALTHY).summary


def test_an_even_mix_is_unknown_and_each_part_is_noted():
    finding = diagnosed(changes(5, LOST) + changes(5, REFUSED, name="r"))
    assert finding.cause is Cause.UNKNOWN
    assert [note.split(":")[0] for note in finding.notes[1:]] == ["Retrieval", "Refusals"]


@pytest.mark.parametrize(
    "broken",
    [
        [],
        changes(1, LOST),
        [Change(before=None, before_at=None, after=SPOILT)] * 5,
        changes(5, replace(ask(), grades={"correctness": Score(0)})),
    ],
    ids=["no cases", "one case", "no history", "same answers"],
)
def test_weak_evidence_is_unknown(broken):
    assert diagnosed(broken).cause is Cause.UNKNOWN


def test_notes_give_the_new_version_the_deployment_before_the_onset_and_answers_from_memory():
    broken = changes(5, ask(WRONG, version="v8"), ask(version="v7"))
    markers = [(ONSET + timedelta(hours=hours), name) for hours, name in [(-99, "old"), (-9, "new prompt"), (2, "fix")]]

    notes = diagnosed(broken, changes(2, ask(faithful=0), name="lucky"), markers=markers).notes

    assert "The endpoint's version changed from v7 to v8." in notes
    assert [note for note in notes if "Deployed" in note] == [
        "Deployed shortly before the first bad run: new prompt (3 March, 21:00 UTC)."
    ]
    assert '"lucky0" and "lucky1"' in notes[-1]


def test_a_return_to_an_older_version_is_a_change_too():
    earlier = MARCH_3 - timedelta(days=9)
    long_ago = [replace(each, before_at=earlier) for each in changes(3, ask(version="v6"), ask(version="v6"), name="a")]
    notes = diagnosed(changes(12, ask(WRONG, version="v6"), ask(version="v7")), long_ago).notes
    assert "The endpoint's version changed from v7 to v6." in notes


def test_sources_lost_and_gained_leave_out_what_an_answer_does_not_expose():
    diff = source_diff(ask().answer, replace(LOST.answer, contexts=None))
    assert (diff.lost_documents, diff.gained_documents) == (("refund-policy.md",), ("faq.md",))
    assert diff.lost_passages == diff.gained_passages == ()


texts = st.sampled_from([RIGHT, WRONG, SORRY, POLICY, POLICY.replace("30", "14"), ""]) | st.text(max_size=20)
names = st.sampled_from(["refund-policy.md", "faq.md"])
replies = st.just(Unanswered("timeout")) | st.builds(
    Answer,
    text=texts,
    contexts=st.none() | st.lists(texts, max_size=3).map(tuple),
    document_ids=st.none() | st.lists(names, max_size=3).map(tuple),
)
asks = st.builds(replace, st.sampled_from([ask(), *FAULTS.values()]), reply=replies)
any_change = st.builds(Change, before=st.none() | asks, before_at=st.none() | st.just(MARCH_3), after=asks)


@given(st.lists(any_change, max_size=3), st.lists(any_change, max_size=3))
def test_whatever_is_missing_the_alert_opens_with_one_line_and_keeps_its_figures(broken, steady):
    finding = diagnosed(broken * 3, steady)
    assert finding.cause is not None
    assert finding.summary.endswith(".")
    assert "\n" not in finding.summary
    assert (len(finding.cases), finding.onset) == (len(broken) * 3, ONSET)


def test_a_passage_that_still_comes_under_another_id_is_not_lost():
    moved = (("v2/refunds", POLICY), SHIPPING)
    reworded = replace(ask(sources=moved), reply=replace(ask(sources=moved).answer, text="In 30 days."))

    assert "(refund-policy.md is now v2/refunds)" in diagnosed(changes(5, reworded)).summary
    assert diagnosed(changes(5, ask(WRONG, moved))).cause is Cause.GENERATION
    assert diagnosed(changes(5, ask(SORRY, moved))).cause is Cause.REFUSALS
    assert diagnosed(changes(5, ask(WRONG, (("v2/shipping", SHIPPING[1]),)))).cause is Cause.RETRIEVAL


CUT = ask("Customers may return a bike to the")


def test_answers_that_are_cut_off_beside_lost_documents_are_named_as_a_second_fault():
    broken, steady = [*changes(14, LOST), *changes(6, CUT, name="cut")], changes(80, ask(), name="fine")

    finding = diagnosed(broken, steady)

    assert finding.cause is Cause.RETRIEVAL
    assert finding.summary.endswith(
        "Also, answers are being cut off: 6 of the 20 broken questions now end in mid-sentence."
    )
    assert not any("cut off" in note for note in finding.notes)


def test_cut_answers_are_no_second_fault_if_they_are_few_or_as_common_among_healthy_questions():
    often_cut = [*changes(55, ask(), name="fine"), *changes(25, replace(CUT, grades=ask().grades), name="terse")]

    assert "cut off" not in diagnosed([*changes(18, LOST), *changes(2, CUT, name="cut")]).summary
    assert "cut off" not in diagnosed([*changes(14, LOST), *changes(6, CUT, name="cut")], often_cut).summary


def in_conversations(after_turn):
    """Ten conversations of six turns, as broken and steady changes. Half of the first turns never scored well."""
    found = []
    for number in range(10):
        for turn in range(1, 7):
            history = (Turn("user", f"c{number}"),) * (turn - 1)
            case = replace(ask().case, id=f"c{number}-{turn}", conversation=f"c{number}", turn=turn, history=history)
            before = SPOILT if turn == 1 and number % 2 else ask()
            after = after_turn(number, turn) or before
            found.append(Change(before=replace(before, case=case), before_at=MARCH_3, after=replace(after, case=case)))
    broken = [each for each in found if each.after.score("correctness") < each.before.score("correctness")]
    return broken, [each for each in found if each not in broken]


def test_some_sessions_that_are_lost_are_named_though_a_first_turn_went_wrong_by_chance():
    def after_turn(number, turn):
        return SPOILT if (number, turn) == (8, 1) else number < 4 and turn > 2 and LOST

    finding = diagnosed(*in_conversations(after_turn))

    assert finding.cause is Cause.CONVERSATION
    assert "16 of 50 follow-up questions lost their sources, against 0 of 10 first ones" in finding.summary


@pytest.mark.parametrize("is_lost", [lambda number, turn: number < 4, lambda number, turn: number < 4 and turn == 3])
def test_lost_documents_are_not_taken_for_lost_sessions(is_lost):
    assert diagnosed(*in_conversations(lambda *place: is_lost(*place) and LOST)).cause is Cause.RETRIEVAL
