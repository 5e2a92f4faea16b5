"""The rule that gives verdicts, the storing of results, and the tables that quote them."""

import re
from collections import Counter

import numpy as np
import pytest
from course import ROOT, sources
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rbm_nb.claims import _hearing, _records
from rbm_nb.claims._arms import Arm
from rbm_nb.claims._data import bars
from rbm_nb.claims._hearing import claim, measure
from rbm_nb.claims._records import Record, read_all, read_table, table_rows
from rbm_nb.claims._rule import close, exact, lies, more, outcome, reason, times, verdict

CLAIMS = ROOT / "nbs/claims"
COUNTS = dict(enumerate([7, 9, 5, 6, 5, 8, 7, 6, 12, 6, 5, 13, 11, 3, 7, 6], start=2))


def heard(prediction, effects, noise, rng):
    """The outcomes of the whole procedure, with its extra seeds, on planted effects."""

    def experiment(effect, seed):
        shared = rng.normal(20, 3)  # the luck of a seed, which both arms have
        return {"new": shared + rng.normal(effect, noise), "old": shared}

    samples = [measure(experiment, effect, [prediction]) for effect in effects]
    return [outcome(prediction, f"set {k}", each) for k, each in enumerate(samples)]


def tally(prediction, effects, noise, repeats=100):
    rng = np.random.default_rng(0)
    return Counter(verdict(heard(prediction, effects, noise, rng)) for _ in range(repeats))


@pytest.mark.parametrize("noise", [0.01, 0.1, 1])
@pytest.mark.parametrize("prediction", [more("new", "old"), times("new", "old", 1.02)], ids=str)
def test_no_effect_does_not_hold(prediction, noise):
    assert tally(prediction, [0, 0], noise)["holds"] == 0


def test_one_data_set_and_no_margin_fool_it_no_more_than_the_rule_admits():
    assert tally(more("new", "old", 0), [0], 1, repeats=1000)["holds"] <= 20 + 2 * 20**0.5


@pytest.mark.parametrize("prediction", [more("new", "old"), times("new", "old", 1.02)], ids=str)
@pytest.mark.parametrize(
    "effects, expected", [((2, 2), "holds"), ((-2, -2), "fails"), ((2, -2), "depends")]
)
def test_a_planted_effect_gets_its_verdict(prediction, effects, expected):
    assert tally(prediction, effects, 0.5) == {expected: 100}


def test_noise_alone_does_not_make_two_things_the_same():
    same = close("new", "old")
    assert tally(same, [0, 0], 0.1) == {"holds": 100}
    assert tally(same, [0, 0], 5)["holds"] == 0
    assert tally(same, [2, -2], 0.1) == {"fails": 100}


@given(st.lists(st.integers(-50, 50), min_size=5, max_size=24, unique=True))
def test_the_interval_is_students(values):
    found = outcome(lies("x", 0), "", {"x": values})
    assert np.allclose(
        [found.low, found.high], stats.ttest_1samp(values, 0).confidence_interval(0.99)
    )


def test_a_real_effect_that_is_too_small_to_matter_fails():
    assert tally(more("new", "old"), [0.1, 0.1], 0.01) == {"fails": 100}


def test_one_bad_seed_refutes_an_identity():
    assert outcome(exact("x"), "", {"x": [0] * 6}).state == "true"
    assert outcome(exact("x"), "", {"x": [0] * 5 + [1e-5]}).state == "false"


@pytest.mark.parametrize("values", [[1, 2, 3, 4], [1, 2, 3, 4, np.nan], [1, 2, 3, 4, 0]])
def test_too_few_or_unusable_numbers_are_refused(values):
    with pytest.raises(ValueError, match="5 or more usable"):
        outcome(times("x", None, 1), "", {"x": values})


def test_a_claim_that_something_can_happen_needs_all_its_parts_in_one_place():
    def outcomes(*pairs):
        return [
            outcome(lies(name, 0), f"set {k}", {name: [value] * 6})
            for k, pair in enumerate(pairs)
            for name, value in zip("ab", pair, strict=True)
        ]

    assert verdict(outcomes((1, 1), (-1, -1)), somewhere=True) == "holds"
    assert verdict(outcomes((1, -1), (-1, 1)), somewhere=True) == "depends"
    assert verdict(outcomes((-1, -1), (-1, -1)), somewhere=True) == "fails"
    assert "the data" in reason(outcomes((1, 1), (1, -1)))
    assert "the part" in reason(outcomes((1, -1), (1, -1)))


def test_an_inconclusive_verdict_says_what_would_settle_it():
    noise = np.tile([-1, 1], 12)
    near, on_it = ([outcome(lies("x", 0), "bars", {"x": noise + mean})] for mean in (0.3, 0.01))
    assert verdict(near) == "inconclusive" and reason(near).startswith("About 91 seeds on bars")
    assert outcome(lies("x", 0), "", {"x": np.tile(noise, 4)[:92] + 0.3}).state == "true"
    assert "Other data" in reason(on_it)


def test_a_rebuild_resumes_and_an_edit_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Record, "show", lambda self: shown.append(self.verdict))
    shown, calls = [], []

    def experiment(_, seed):
        calls.append(seed)
        return {"x": 1 + seed / 100}

    def edited(_, seed):
        return {"x": -1 - seed / 100}

    def hear(function, mode):
        monkeypatch.setenv("RBM_NB_CLAIMS", mode)
        claim("2a", "It is positive.", lies("x", 0), on=["here"])(function)

    for mode in "measure", "measure", "":
        hear(experiment, mode)
    assert calls == [1, 2, 3, 4, 5, 6] and shown == ["holds"] * 3
    hear(experiment, "tiny")
    assert len(calls) == 7
    hear(edited, "")
    assert shown[-1] == "fails" and _hearing.verdicts("2a") == ["holds"]
    with pytest.raises(ValueError, match="out of date"):
        hear(edited, "tiny")


def test_each_arm_gets_its_own_rate_without_seeing_the_test_seeds():
    seen = set()

    def prefers(rate):
        def judge(arm, model, seed):
            seen.add(seed)
            return -abs(np.log(arm.rate / rate))

        return Arm(bars(), updates=1, judge=judge).fixed().rate

    assert [prefers(0.0125), prefers(1.6)] == [0.0125, 1.6] and seen == {0, 100, 200}


def test_every_claim_has_a_verdict_that_the_rule_gave():
    rows = read_table(CLAIMS)
    assert [r["id"] for r in rows] == [
        f"{n}{chr(97 + k)}" for n in COUNTS for k in range(COUNTS[n])
    ]
    assert len(rows) == 116 and rows == table_rows(CLAIMS)
    assert sum(row["verdict"] == "inconclusive" for row in rows) <= 15
    assert min(each.seeds for record in read_all(CLAIMS) for each in record.outcomes) >= 5


def test_the_chapters_and_the_scorecard_quote_the_table():
    rows = read_table(CLAIMS)
    assert sources(CLAIMS / "scorecard.ipynb", "verdicts") == [
        _records.as_markdown(rows, full=True)
    ]
    for name in {row["notebook"] for row in rows}:
        own = [row for row in rows if row["notebook"] == name]
        (text,) = sources(ROOT / "nbs/guide" / name, "verdicts")
        assert text.endswith(_records.as_markdown(own, "../claims/"))
        anchors = re.findall(r"## Claim (\w+)", "".join(sources(CLAIMS / name, "markdown")))
        assert anchors == [row["id"] for row in own]
