"""Term selection, rating input, scoring and reports, on simulated respondents."""

import csv
import json
from itertools import combinations

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from selectolax.lexbor import LexborHTMLParser

from lsa_pipeline import LsaError, open_space
from lsa_pipeline.apps import structure
from lsa_pipeline.apps.structure import (
    Rating,
    Respondent,
    RespondentScore,
    Scale,
    collect,
    read_ratings,
    report,
    score_cohort,
)
from lsa_pipeline.cli.main import main
from tests.support.simulated_learners import simulate_links

TERMS = ["engine", "fuel", "turbine", "bleeding", "tourniquet", "wound"]
PAIRS = list(combinations(TERMS, 2))
EXPERT = dict(zip(PAIRS, 4 + 3 * simulate_links(1, 6, 0)[0], strict=True))
LONG_FORM_CSV = "person,first,second,rating\nP1,a,b,7\nP1,a,c,1\nP1,b,c,2\n"


def run_structure_command(*arguments, stdin=None):
    result = CliRunner().invoke(
        main, ["structure", *map(str, arguments)], input=stdin, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def create_ratings(people, scale=None):
    """Collect ratings given as {person: {pair: value}}."""
    ratings = (
        Rating(Respondent(name), *pair, value) for name in people for pair, value in people[name].items()
    )
    return collect(ratings, scale or Scale())


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def map_cities(*miles):
    pairs = combinations(["New York", "Washington", "Los Angeles"], 2)
    return structure.term_map(
        create_ratings({"P1": dict(zip(pairs, miles, strict=True))}, Scale(0, 3000, distance=True))
    )


def test_term_map_is_exact_unless_a_triad_is_inconsistent():
    possible, impossible = map_cities(500, 3000, 3000), map_cities(500, 3000, 500)
    assert possible.terms == ["Los Angeles", "New York", "Washington"]
    assert pdist(possible.points) == pytest.approx([3000, 3000, 500])
    assert (possible.consistent, possible.stress) == (True, pytest.approx(0, abs=1e-9))
    assert not impossible.consistent
    assert impossible.stress > 0.3
    assert [(triad.via, triad.excess) for triad in impossible.triads] == [
        ("Washington", pytest.approx(2 / 3))
    ]
    assert map_cities(500, 1000, 500).consistent


def test_pathfinder_keeps_the_widest_paths_and_ties():
    # ab, ac, ad, bc, bd, cd
    networks = structure.compute_pathfinder_networks(
        np.array([[0.9, 0.5, -1, 0.8, -0.5, 0.1], [1, 1, -1, 1, -1, 0]])
    )
    assert networks.tolist() == [[1, 0, 0, 1, 0, 1], [1, 1, 0, 1, 0, 1]]


@pytest.mark.parametrize(
    ("text", "scale"),
    [
        (LONG_FORM_CSV, Scale()),
        (LONG_FORM_CSV + "p1,B,A,7\nP1,a,a,7\n", Scale()),
        ("First;Second;Rating\nc;b;-0,6666666667\nb;a;1\nc;a;-1\n", Scale(-1, 1)),
        ("first,second,rating\na,b,0\na,c,60\nb,c,50\n", Scale(0, 60, distance=True)),
        ("term,a,b,c\na,0,7,1\nb,7,0,2\nc,1,2,0\n", Scale()),
        ("person,term,b,a\nP1,a,,\nP1,b,,7\nP1,c,2,1\n", Scale()),
        ("term,b,c\na,7,1\nb,,2\n", Scale()),
        ("term,a,b\nb,7,\nc,1,2\n", Scale()),
    ],
)
def test_all_formats_and_scales_give_the_same_links(tmp_path, text, scale):
    (tmp_path / "P1.csv").write_text(text)
    ratings = read_ratings(tmp_path / "P1.csv", scale)
    assert (ratings.terms, ratings.respondents) == (["a", "b", "c"], [Respondent("P1")])
    assert ratings.links[0] == pytest.approx([1, -1, -2 / 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG_FORM_CSV + "P2,a,b,7\nP2,a,c,1\n", "P2 has no rating for 'b' and 'c'"),
        (LONG_FORM_CSV.replace("c,2", "c,"), "P1 has no rating for 'b' and 'c'"),
        (
            LONG_FORM_CSV.replace("c,2", "c,9"),
            "row 4: P1 rated 'b' and 'c' as 9, which is off the scale of 1 to 7",
        ),
        (
            LONG_FORM_CSV.replace("c,2", "c,high"),
            "row 4: the rating 'high' is not a number .P1, on 'b' and 'c'",
        ),
        (LONG_FORM_CSV + "P1,b,a,3\n", "row 5: P1 rated 'b' and 'a' as both 7 and 3"),
        (LONG_FORM_CSV + ",b,a,3\n", "row 5: the column 'person' is empty"),
        (
            LONG_FORM_CSV + "P2,a,b,7\nP2,a,c,1\nP2,b,cc,1\n",
            "row 7: P2 rated 'b' and 'cc', .* Did you mean 'c'",
        ),
        ("term,a,b,c\na,,7,1\nb,6,,2\nc,1,2,\n", "row 3: P1 rated 'b' and 'a' as both 7 and 6"),
        ("term,a,b,c,mean\na,,7,1,4\nb,7,,2,4.5\nc,1,2,,1.5\n", "the column 'mean' has no row"),
        ("term,a,b,c\naa,7,7,1\nb,7,7,2\nc,1,2,7\n", "the row 'aa' has no column"),
        ("x,y,z\na,b,1\n", "a matrix with 'term' in its corner"),
    ],
)
def test_invalid_rating_errors_name_the_person_and_the_pair(tmp_path, text, message):
    (tmp_path / "P1.csv").write_text(text)
    with pytest.raises(LsaError, match=message):
        read_ratings(tmp_path / "P1.csv", Scale())


def test_score_cohort_identifies_an_injected_error():
    mistaken = EXPERT | {("engine", "fuel"): 1}
    cohort = create_ratings({"right": EXPERT, "wrong": mistaken, "flat": dict.fromkeys(PAIRS, 6)})
    right, wrong, uniform = score_cohort(cohort, create_ratings({"E1": EXPERT}))
    assert (right.harmony, right.correlation, right.overlap) == (1, pytest.approx(1), 1)
    assert (right.flags, right.triads, right.gaps) == ([], (), ())
    assert wrong.harmony < 1
    assert wrong.correlation == pytest.approx(stats.pearsonr([*EXPERT.values()], [*mistaken.values()])[0])
    assert [(triad.first, triad.via, triad.second) for triad in wrong.triads] == [
        ("engine", "turbine", "fuel")
    ]
    assert wrong.gaps == (structure.RatingGap("engine", "fuel", 1, 7, ""),)
    assert (uniform.correlation, uniform.flags) == (None, ["rates everything alike", "no better than chance"])
    reversed_ratings = {pair[::-1]: mistaken[pair] for pair in reversed(PAIRS)}
    assert score_cohort(create_ratings({"wrong": reversed_ratings}), create_ratings({"E1": EXPERT})) == [
        wrong
    ]
    assert "did not settle" in score_cohort(cohort, most_cycles=2)[1].flags
    with pytest.raises(LsaError, match="only one of them has 'bleeding'"):
        score_cohort(cohort, create_ratings({"E1": dict.fromkeys(combinations(TERMS[:3], 2), 1)}))


def test_expert_is_excluded_from_their_own_reference():
    experts = create_ratings({"E1": EXPERT, "E2": {pair: 8 - value for pair, value in EXPERT.items()}})
    assert [score.correlation for score in score_cohort(experts, experts)] == pytest.approx([-1, -1])


def test_effects_match_scipy_t_tests():
    before, after, others = [0.1, 0.3, 0.5], [0.4, 0.5, 0.9], [0.2, 0.3, 0.3, 0.6]
    samples = {("A", "after"): after, ("A", "before"): before, ("B", "after"): others}
    scores = [
        RespondentScore(f"{group}{number}", group, occasion, value)
        for (group, occasion), values in samples.items()
        for number, value in enumerate(values)
    ]
    scores += [
        RespondentScore("dropped out", "A", "before", -1),
        RespondentScore("flat", "B", "after", 1, alike=True),
    ]
    paired, unpaired = (effect for effect in structure.effects(scores) if effect.measure == "harmony")
    assert (paired.first, paired.second, paired.paired, paired.first_count) == (
        "A, before",
        "A, after",
        True,
        3,
    )
    assert paired.effect_size == pytest.approx(0.8 * 0.3 / np.sqrt((0.04 + 0.07) / 2))
    welch = stats.ttest_ind(others, after, equal_var=False)
    for actual, expected in (paired, stats.ttest_rel(after, before)), (unpaired, welch):
        assert (actual.p_value, actual.low, actual.high) == pytest.approx(
            (expected.pvalue, *expected.confidence_interval())
        )


def test_questionnaire_has_every_pair_in_a_seeded_order():
    pairs = structure.questionnaire(TERMS, seed=3)
    assert sorted(map(sorted, pairs)) == sorted(map(sorted, PAIRS))
    assert pairs == structure.questionnaire(TERMS[::-1], seed=3) != structure.questionnaire(TERMS, seed=4)
    with pytest.raises(LsaError, match="'fuel' is listed 2 times"):
        structure.questionnaire([*TERMS, "Fuel "])


def test_interview_and_ask_commands_save_terms_and_ratings(tmp_path):
    terms, answers = tmp_path / "terms.xlsx", tmp_path / "P1.xlsx"
    run_structure_command("interview", "--ideas", 1, "-o", terms, stdin="lift\nradio\n\nLift\nstall\n\n")
    assert structure.read_terms(terms) == ["lift", "radio", "stall"]
    stdin = "8\nseven\n7\n=same wing\n1\n\n1\n\n"
    assert "harmony 1.000" in run_structure_command("ask", terms, "--reasons", "-o", answers, stdin=stdin)
    assert list(read_ratings(answers, Scale()).reasons.values()) == ["=same wing"]
    assert "exists" in CliRunner().invoke(main, ["structure", "ask", str(terms), "-o", str(answers)]).output


def test_score_command_reads_a_directory_of_questionnaires(tmp_path):
    for seed, person in enumerate(["P1", "P2"]):
        header, *rows = csv.reader(
            run_structure_command("questionnaire", *TERMS, "--seed", seed, "--csv").splitlines()
        )
        filled = ([a, b, EXPERT.get((a, b)) or EXPERT[b, a], *rest] for a, b, _, *rest in rows)
        write_csv(tmp_path / f"{person}.csv", [header, *filled])
    scores = json.loads(run_structure_command("score", tmp_path, "--scale", 1, 7, "--json"))
    assert [(score["person"], score["harmony"]) for score in scores] == [("P1", 1), ("P2", 1)]


def test_read_ratings_rejects_a_scale_that_differs_from_the_legend(tmp_path):
    run_structure_command(
        "ask", *TERMS[:3], "--scale", 1, 5, "--distance", "-o", tmp_path / "P1.csv", stdin="1\n2\n5\n"
    )
    assert read_ratings(tmp_path / "P1.csv", Scale(1, 5, distance=True)).values.sum() == 8
    for other_scale in Scale(1, 5), Scale(1, 7, distance=True):
        with pytest.raises(LsaError, match="row 2: the form's scale is '1 = closely related, 5 = unrelated'"):
            read_ratings(tmp_path / "P1.csv", other_scale)
    run_structure_command("ask", *TERMS[:3], "--scale", -3, 3, "-o", tmp_path / "P2.csv", stdin="-3\n0\n1\n")
    assert read_ratings(tmp_path / "P2.csv", Scale(-3, 3)).values.sum() == -2


def test_score_cohort_rejects_too_few_shuffles():
    with pytest.raises(LsaError, match="19 shuffles or more"):
        score_cohort(create_ratings({"P1": EXPERT}), shuffles=18)


@pytest.mark.parametrize("count", range(3, 8))
def test_consistent_ratings_are_never_flagged_as_chance(count):
    pairs = list(combinations(range(count), 2))
    cohort = {
        f"cluster of {size}": {(f"t{a}", f"t{b}"): 7 if (a < size) == (b < size) else 1 for a, b in pairs}
        for size in range(1, count)
    }
    for seed in range(5):
        for score in score_cohort(create_ratings(cohort), seed=seed):
            assert (score.harmony, score.flags, score.chance is None) == (1, [], count < 6)


def test_cohort_mean_includes_a_learner_with_the_same_id_as_an_expert(monkeypatch):
    drawn, cohort = (
        [],
        create_ratings({"1": {pair: 8 - value for pair, value in EXPERT.items()}, "2": EXPERT}),
    )
    monkeypatch.setattr(report, "draw_network", lambda mean: drawn.append(mean) or Figure())
    experts = create_ratings({"1": EXPERT})
    report.cohort_report(cohort, score_cohort(cohort, experts, shuffles=0), experts)
    assert drawn[0].values.tolist() == [[4] * len(PAIRS)]


def test_propose_terms_returns_noun_phrases(example_store):
    text = (
        "Inspect the fuel pump daily. The fuel pump is on the engine. Carefully remove an engine. "
        "Apply a tourniquet to the wound. Tighten the tourniquet, and cover the wound. Configure the VPN."
    )
    space = open_space(example_store)
    terms = {term.term: term for term in structure.propose_terms(space, text, 5)}
    assert set(terms) == {"fuel pump", "engine", "tourniquet", "wound", "VPN"}
    assert "close to wound" in terms["tourniquet"].why or "close to tourniquet" in terms["wound"].why
    with pytest.raises(LsaError, match="ask for fewer"):
        structure.propose_terms(space, text, 12)


def test_space_supplies_reference_ratings_and_passages(example_store, tmp_path):
    space = open_space(example_store)
    reference = structure.space_ratings(space, TERMS, Scale())
    best = {reference.pairs[pair] for pair in np.argsort(-reference.values[0])[:3]}
    assert best <= {tuple(sorted(pair)) for pair, value in EXPERT.items() if value == 7}
    with pytest.raises(LsaError, match="has no vector for 'zeppelin'"):
        structure.space_ratings(space, [*TERMS, "zeppelin"], Scale())
    rows = ([*pair, value] for pair, value in (EXPERT | {("bleeding", "tourniquet"): 1}).items())
    file = write_csv(tmp_path / "P1.csv", [["first", "second", "rating"], *rows])
    output = json.loads(
        run_structure_command("show", file, "--scale", 1, 7, "--store", example_store, "--top", 1, "--json")
    )
    [reading] = output["readings"]
    assert (reading["first"], reading["second"]) == ("bleeding", "tourniquet")
    assert reading["passages"][0]["has_both"]
    assert "first-aid" in reading["passages"][0]["id"]


def test_report_escapes_user_text(tmp_path):
    terms = ["<b>lift</b>", r"$\bad$", *TERMS[2:]]
    rows = [["person", "group", "term", *terms]]
    for group, noise in ("experts", 0.2), ("<i>recruits</i>", 1.5):
        for number, links in enumerate(simulate_links(8, 6, noise)):
            matrix = zip(terms, squareform(4 + 3 * links), strict=True)
            rows += [[f"{group} {number}", group, term, *row] for term, row in matrix]
    arguments = write_csv(tmp_path / "all.csv", rows), "--scale", 1, 7, "--expert-group", "experts"
    harmony, cycles, *_ = json.loads(run_structure_command("compare", *arguments, "--json"))
    assert harmony["effect_size"] < -1 < 1 < cycles["effect_size"]
    run_structure_command("report", *arguments, "-o", tmp_path / "report.html")
    page = LexborHTMLParser((tmp_path / "report.html").read_text("utf-8"))
    assert not page.css("b, i, script, link")
    assert [image.attributes["src"][:14] for image in page.css("img")] == ["data:image/png"] * 5
    assert "<i>recruits</i> 7" in page.text()
