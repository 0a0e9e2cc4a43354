from monitor.datasets.load import load_eval_set


def test_the_mark_is_read_as_people_type_it(saved):
    cases = load_eval_set(saved("set.csv", "question,Must pass\na,yes\nb,\nc,x\nd,FALSE\n")).cases
    assert [case.must_pass for case in cases] == [True, False, True, False]


def test_the_mark_does_not_rename_cases_that_share_a_question(saved):
    cases = load_eval_set(saved("set.csv", "question,tags,must_pass\na,x,true\na,y,\n")).cases
    assert [case.id for case in cases] == [
        "q-15acd0ddee96-ba8accdb",
        "q-15acd0ddee96-71f41575",
    ]  # as the first release named them


def test_rows_that_differ_only_in_the_mark_are_one_marked_case(saved):
    [case] = load_eval_set(saved("set.csv", "question,must_pass\na,\na,true\n")).cases
    assert case.must_pass
