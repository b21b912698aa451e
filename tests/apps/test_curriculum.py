"""Coverage, repeats, overlap and system analysis, on real manuals with known answers."""

import csv
import io
from functools import partialmethod

import numpy as np
import pytest
from openpyxl import load_workbook

from lsa_pipeline import open_space
from lsa_pipeline.apps.curriculum import (
    calibrate,
    closest_parts,
    coverage,
    heat_map,
    new_system,
    overlap,
    repeats,
    tree,
)
from lsa_pipeline.apps.curriculum.similarity import PairwiseScorer
from lsa_pipeline.errors import InputError, NotFoundError
from tests.support.manual_cases import SYSTEMS, TASKS, write_courses
from tests.support.topic_corpus import run_cli, run_cli_json

SIGNALS, SHELTER, WATER = "FM21-76_Signaling", "FM21-76_Shelter", "FM21-76_Water"


def test_coverage_reports_tasks_of_removed_chapter_as_untaught(
    shared_data, build_store, course_space, tmp_path
):
    assert not coverage(course_space, "course", "job", ["all"], [SIGNALS]).untaught
    sources = write_courses(
        shared_data, tmp_path, {"all": [chapter for chapter in TASKS if chapter != SIGNALS]}
    )
    result = coverage(open_space(build_store(sources=sources)), "course", "job")
    untaught = {match.item.text for match in result.untaught}
    assert untaught >= set(TASKS[SIGNALS])
    assert len(untaught - set(TASKS[SIGNALS])) <= 4  # of 40


def test_calibration_of_small_kind_is_stable_across_seeds(course_store, monkeypatch):
    create_generator, thresholds = np.random.default_rng, []
    for seed in range(6):
        monkeypatch.setattr(np.random, "default_rng", lambda _, seed=seed: create_generator(seed))
        thresholds.append(calibrate(open_space(course_store), "extract").covered)
    assert max(thresholds) <= 1.03 * min(thresholds)


@pytest.mark.parametrize("chapter", TASKS)
def test_coverage_matches_job_only_to_its_chapter(course_space, chapter):
    result = coverage(course_space, "course", "job", ["all"], [chapter])
    assert all(chapter in match.nearest.document for match in result.taught)
    needed, unneeded = (
        np.array([chapter in match.item.document for match in matches])
        for matches in (result.needed, result.unneeded)
    )
    assert needed.sum() >= 4 * unneeded.sum()
    assert (~unneeded).sum() >= 5 * (~needed).sum()
    other_chapters = [f"all/{other}" for other in TASKS if other != chapter]
    assert len(coverage(course_space, "unit", "job", other_chapters, [chapter]).taught) <= 1


def test_repeats_finds_only_copied_chapters(course_space):
    result = repeats(course_space, "course")
    shares = {(pair.course, pair.other_course): pair.share for pair in result.courses}
    assert set(shares) == {("copy", "all"), ("all", "copy"), ("edited", "all"), ("all", "edited")}
    assert shares["copy", "all"] == 1
    assert shares["edited", "all"] > 0.95
    assert all(
        repeat.passage.document.split("/")[1] == repeat.other.document.split("/")[1]
        for repeat in result.passages
    )
    assert not repeats(course_space, "unit", [f"all/{chapter}" for chapter in TASKS]).passages


def test_scores_equal_space_compare_for_any_block_size(course_space, monkeypatch):
    unblocked = coverage(course_space, "course", "job"), repeats(course_space, "course")
    match = unblocked[0].taught[0]
    cosine, keyword = (
        course_space.compare(match.item.text, match.nearest.text, metric) for metric in ("cosine", "keyword")
    )
    assert match.score == pytest.approx((cosine + 3 * keyword).item() / 4, abs=1e-5)
    monkeypatch.setattr(
        PairwiseScorer, "iter_blocks", partialmethod(PairwiseScorer.iter_blocks, max_block_size=2000)
    )
    blocked = coverage(course_space, "course", "job"), repeats(course_space, "course")
    assert [(match.item, match.nearest) for match in blocked[0].needed] == [
        (match.item, match.nearest) for match in unblocked[0].needed
    ]
    assert blocked[1].courses == unblocked[1].courses


def test_thresholds_rise_with_fewer_dimensions(shared_data, build_store, course_space, tmp_path):
    sources = write_courses(shared_data, tmp_path, {"all": TASKS})
    low_rank, full_rank = (
        calibrate(open_space(build_store(sources=sources, dimensions=10)), "extract"),
        calibrate(course_space, "extract"),
    )
    assert 0 < full_rank.related < full_rank.covered < full_rank.repeated < 1
    assert low_rank.related > 1.5 * full_rank.related  # in 10 dimensions, unrelated texts score higher


def test_overlap_proposes_merging_only_copies(course_space):
    result = overlap(course_space, "unit", top=100)
    assert len(result.pairs) == 8 * 7 // 2
    assert {(pair.id, pair.other_id) for pair in result.pairs if pair.merge} == {
        (f"all/{WATER}", f"copy/{WATER}"),
        (f"all/{SHELTER}", f"edited/{SHELTER}"),
    }
    assert "water" in result.pairs[0].words
    assert result.pairs[0].score == pytest.approx(
        course_space.similar("unit", f"all/{WATER}")[0].score, abs=1e-5
    )
    labels = [label.get_text() for label in heat_map(course_space, result).axes[0].get_yticklabels()]
    assert abs(labels.index(f"all/{WATER}") - labels.index(f"copy/{WATER}")) == 1


def test_overlap_between_kinds_and_closest_parts(course_space):
    result = overlap(course_space, "job", "unit")
    assert all(
        job in result.columns.ids[row.argmax()]
        for job, row in zip(result.rows.ids, result.scores, strict=True)
    )
    assert len(tree(course_space, result).axes[0].get_yticklabels()) == 6 + 8
    assert heat_map(course_space, result, most=3).axes[0].images[0].get_array().shape == (3, 3)
    pairs = closest_parts(course_space, "job", SIGNALS, "course", "all", top=100)
    assert sorted(pair.part.text for pair in pairs) == sorted(TASKS[SIGNALS])
    assert all(SIGNALS in pair.other.source for pair in pairs[:5])


def test_new_system_proposes_tasks_from_matching_jobs(course_space):
    unknown_statement = "Zymurgists titrate quinoa."
    result = new_system(
        course_space, f"{SYSTEMS[SIGNALS]} {SYSTEMS[WATER]} {unknown_statement}", top=2, size=6
    )
    assert {hit.id for hit in result.occupations} == set(result.proposal.drawn_from) == {SIGNALS, WATER}
    assert all(hit.kind == "extract" for hit in result.passages)
    assert (
        4 <= len({proposed.task.id for proposed in result.proposal.tasks}) == len(result.proposal.tasks) <= 6
    )
    assert unknown_statement in result.proposal.new_work
    assert "quinoa" in result.unknown_words


def test_new_system_ignores_single_ambiguous_word(onet_store):
    result = new_system(
        open_space(onet_store),
        "The ambulance crew carries casualties on litters to a hospital. "
        "They give first aid and splint fractures.",
    )
    texts = [proposed.task.text for proposed in result.proposal.tasks]
    assert len(set(texts)) == len(texts) > 5
    assert any("splint" in text for text in texts)
    assert not any("litter" in text or "plaster" in text for text in texts)
    assert "53-3011.00" in list(result.proposal.drawn_from)[:3]  # ambulance drivers and attendants


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda space: overlap(space, "corse"), NotFoundError, "Did you mean 'course'"),
        (lambda space: overlap(space, "course", ids=["all", "cpy"]), NotFoundError, "Did you mean 'copy'"),
        (lambda space: overlap(space, "course", ids=["all"]), InputError, "two or more"),
        (lambda space: overlap(space, "course", label="name"), NotFoundError, "no column 'name'"),
        (lambda space: overlap(space, "course", top=0), InputError, "from 1 to"),
        (lambda space: coverage(space, "course", "jobs"), NotFoundError, "Did you mean 'job'"),
        (lambda space: coverage(space, "course", "job", taught_from=2), InputError, "at most 1"),
        (lambda space: new_system(space, " \n"), InputError, "is empty"),
        (lambda space: new_system(space, "zxqv wvuq"), InputError, "None of the description's words"),
        (lambda space: new_system(space, "water", size=0), InputError, "size from 1"),
        (lambda space: new_system(space, "water", occupation="task"), InputError, "has no parts"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(course_space, call, error, message):
    with pytest.raises(error, match=message):
        call(course_space)


def test_courses_commands_run_on_example_store(example_store, tmp_path):
    image_paths = tmp_path / "map.png", tmp_path / "tree.svg"
    arguments = "--label", "title", "--heat-map", image_paths[0], "--tree", image_paths[1]
    pairs = run_cli_json("courses", "overlap", example_store, "test", "occupation", *arguments)
    assert pairs[0]["score"] > pairs[-1]["score"]
    assert all(path.stat().st_size > 5000 for path in image_paths)
    assert np.shape(
        run_cli_json("courses", "overlap", example_store, "chapter", "test", "--matrix")["scores"]
    ) == (3, 3)
    part_pairs = run_cli_json(
        "courses", "why", example_store, "chapter", "maintenance", "occupation", "jet-mechanic"
    )
    assert "engine" in part_pairs[0]["part"]["text"]
    gaps_command = (
        "courses",
        "gaps",
        example_store,
        "chapter",
        "occupation",
        "--to-id",
        "jet-mechanic",
        "--id",
    )
    assert len(run_cli_json(*gaps_command, "networks")["untaught"]) > len(
        run_cli_json(*gaps_command, "maintenance")["untaught"]
    )
    assert run_cli_json("courses", "repeats", example_store, "chapter")["passages"] == []
    (tmp_path / "system.md").write_text("# Drone\n\nA drone whose jet engine has turbine blades to inspect.")
    system = run_cli_json("courses", "system", example_store, "--file", tmp_path / "system.md")
    assert system["occupations"][0]["id"] == "jet-mechanic"


def test_gaps_command_reads_tabular_courses_and_escapes_formulas(build_store, tmp_path):
    topics = {"=pumps": "pump valve seal", "@radio": "antenna signal frequency", "+food": "bread oven flour"}
    rows = [
        [f"{name}{index}", f"={words} {index}", name] for name, words in topics.items() for index in range(3)
    ]
    with (tmp_path / "lessons.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "class"], *rows])
    (tmp_path / "duties.csv").write_text("id,text\na,-replace the pump valve\nb,-tune a violin\n")
    store = build_store(
        sources=[
            {
                "kind": "lesson",
                "path": str(tmp_path / "lessons.csv"),
                "id": "id",
                "group_by": {"class": "class"},
            },
            {"kind": "chore", "path": str(tmp_path / "duties.csv"), "id": "id"},
        ]
    )
    gaps_command = "courses", "gaps", store, "class", "chore"
    result = run_cli_json(*gaps_command, "--output", tmp_path / "gaps.xlsx")
    assert [match["item"]["id"] for match in result["untaught"]] == ["b"]
    assert {match["owners"][0] for match in result["needed"]} == {"=pumps"}
    cells = [cell for row in load_workbook(tmp_path / "gaps.xlsx").active.iter_rows() for cell in row]
    assert "-tune a violin" in [cell.value for cell in cells]
    assert all(cell.data_type != "f" for cell in cells)
    assert "'-tune a violin" in list(csv.reader(io.StringIO(run_cli(*gaps_command, "--csv").stdout)))[1]
