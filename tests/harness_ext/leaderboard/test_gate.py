from xml.etree import ElementTree

import pytest

from harness_ext.leaderboard.store import save_entry


@pytest.fixture
def check(folder_of, steer_lm):
    def run(baselines, candidates, *flags):
        return steer_lm("check", folder_of(*baselines), folder_of(*candidates), *flags)

    return run


def test_a_run_against_itself_passes_even_exactly(entry_of, check):
    entries = [entry_of(), entry_of(steering={}), entry_of(steering={"placement": "front"})]
    code, output = check(entries, entries, "--exact", "--margin", 0)
    assert (code, output.count("every answer is the same")) == (0, 3)


@pytest.mark.parametrize(
    ("right", "flags", "code"),
    [
        (range(60), (), 0),
        (range(39), (), 0),
        (range(37), (), 3),
        (range(37), ("--margin", 3), 0),
        (range(20), (), 1),
        (range(20), ("--margin", 20), 0),
        (range(20, 57), (), 3),
        (range(41), ("--exact",), 1),
    ],
)
def test_the_verdict_follows_the_margin_and_the_interval(entry_of, check, right, flags, code):
    before, after = entry_of(range(40), limit=100), entry_of(right, limit=100)
    assert check([before], [after], *flags)[0] == code


@pytest.mark.parametrize(("questions", "code"), [(2, 3), (5, 3), (6, 1)])
def test_losing_every_answer_is_a_regression_when_the_sign_test_says_so(
    entry_of, check, questions, code
):
    assert check([entry_of(limit=questions)], [entry_of((), limit=questions)])[0] == code


def test_exact_fails_on_a_changed_answer_that_scores_the_same(entry_of, check):
    assert check([entry_of()], [entry_of(wrong="nobody else")], "--exact")[0] == 1


def test_more_abstaining_is_a_regression_and_less_is_not(entry_of, check):
    answering, silent = entry_of(), entry_of(wrong="I don't know")
    assert check([answering], [silent], "--metric", "abstain")[0] == 1
    assert check([silent], [answering], "--metric", "abstain")[0] == 0


def test_the_order_of_the_predictions_does_not_matter(entry_of, forge, folder_of, steer_lm):
    shuffled = forge(entry_of(), lambda entry: entry["predictions"].reverse())
    assert steer_lm("check", folder_of(entry_of()), shuffled, "--exact")[0] == 0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda e: e["task"].update(data_hash="0" * 64), "data_hash differs"),
        (lambda e: e["task"].update(version=99), "version differs"),
        (lambda e: e["task"].update(year=2011), "year differs"),
        (lambda e: e["predictions"][0].update(id="other"), "different questions"),
    ],
)
def test_runs_on_different_terms_never_pass(entry_of, forge, steer_lm, tmp_path, edit, message):
    baseline = save_entry(entry_of(), tmp_path / "baseline")
    code, output = steer_lm("check", baseline, forge(entry_of(), edit), "--margin", 100)
    assert (code, message in output) == (2, True)


def test_a_limited_candidate_never_passes(entry_of, check):
    assert check([entry_of()], [entry_of(limit=40)])[0] == 2


@pytest.mark.parametrize("left", [{}, {"steering": {"placement": "front"}}])
def test_no_other_method_stands_in_for_a_missing_candidate(entry_of, check, left):
    code, output = check([entry_of(**left), entry_of(steering={})], [entry_of(**left)])
    assert (code, "no candidate" in output) == (2, True)


def test_a_candidate_may_change_the_model_and_the_settings(entry_of, check):
    before = [entry_of(steering={}), entry_of(range(10))]
    after = [entry_of(steering={"strength": 2}, model="new"), entry_of(range(10), model="new")]
    code, output = check(before, after)
    assert code == 0
    assert "Was (org/model), now (new)" in output


def test_each_model_is_paired_with_itself(entry_of, check):
    before = [entry_of(range(90), model="a"), entry_of(range(10), model="b")]
    after = [entry_of(range(90), model=name, dtype="bfloat16") for name in "ab"]
    assert check(before, after)[0] == 0
    assert check(after, before)[0] == 1


def test_an_old_run_left_in_the_folder_does_not_shield_a_worse_one(entry_of, check):
    good, bad = entry_of(steering={}), entry_of((), steering={"strength": 50})
    assert check([good], [good, bad])[0] == 1


@pytest.mark.parametrize(
    "change", [{"steering": {"placement": "front"}}, {"steering": {}, "model": "new"}]
)
def test_a_copy_of_the_baseline_does_not_shield_another_method_or_model(entry_of, check, change):
    baseline = [entry_of(), entry_of(steering={})]
    assert check(baseline, [*baseline, entry_of((), **change)])[0] == 1


def test_copies_do_not_stand_in_beside_a_run_that_fits_two_baselines(entry_of, check):
    baseline = [entry_of(model="a"), entry_of(model="b")]
    assert check(baseline, [*baseline, entry_of((), model="c")])[0] == 2


def test_a_new_entry_is_mentioned_and_passes(entry_of, check):
    code, output = check([entry_of()], [entry_of(), entry_of(year=2020)])
    assert (code, "almanac 2020 has no baseline" in output) == (0, True)


def test_an_edited_entry_is_refused(entry_of, forge, folder_of, steer_lm):
    edited = forge(entry_of(), lambda e: e["predictions"][-1].update(f1=1.0), reseal=False)
    assert steer_lm("check", folder_of(entry_of()), edited)[0] == 2


@pytest.mark.parametrize("flags", [("--margin", "nan"), ("--margin=-1",), ("--metric", "f2")])
def test_a_bad_rule_is_refused(entry_of, check, flags):
    assert check([entry_of()], [entry_of()], *flags)[0] == 2


def test_every_report_shows_the_lost_answers_and_each_verdict(entry_of, check, tmp_path):
    before = [entry_of(), entry_of(steering={}), entry_of(template="explicit")]
    after = [entry_of(), entry_of(range(10), steering={})]
    markdown, junit = tmp_path / "summary.md", tmp_path / "junit.xml"
    code, output = check(before, after, "--markdown", markdown, "--junit", junit)
    assert code == 1

    suite = ElementTree.parse(junit).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    lost = before[1].predictions[10]
    for report in (output, markdown.read_text(), "".join(suite.itertext())):
        assert lost.question in report
        assert lost.prediction in report
    assert "30 of" in output
    assert markdown.read_text().startswith("## steer-lm check: regression\n")
