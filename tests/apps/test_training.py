"""Selection and rendering of training documents."""

import io
import os
import shutil
import subprocess
from dataclasses import replace

import docx
import numpy as np
import pyromark
import pytest
from selectolax.lexbor import LexborHTMLParser

from lsa_pipeline import open_space
from lsa_pipeline.apps.curriculum.content import TextUnit, smooth_scores
from lsa_pipeline.apps.training import Syllabus, render_docx, render_html, render_markdown, save_documents
from lsa_pipeline.errors import InputError, NotFoundError
from tests.support.manual_cases import SYSTEMS, TASKS
from tests.support.topic_corpus import run_cli, run_cli_json

SIGNALS, WATER, SURVEY = "FM21-76_Signaling", "FM21-76_Water", "NOAA_Field_Procedures_Manual_ch2"


@pytest.fixture(scope="module")
def syllabus(course_space):
    return Syllabus(course_space, f"{SYSTEMS[SIGNALS]} {SYSTEMS[WATER]}", words=1200, title="Raft")


def get_chapters(document):
    return [lesson.passage.document.split("/")[1] for lesson in document.lessons]


@pytest.mark.parametrize("chapter", TASKS)
def test_known_chapter_is_omitted_for_expert_but_not_for_novice(course_space, chapter):
    syllabus = Syllabus(course_space, SYSTEMS[chapter], words=100_000)
    novice, expert = syllabus.for_novice(), syllabus.for_person(chapter)
    assert get_chapters(novice).count(chapter) >= 4
    remaining_headings = [
        lesson.passage.heading for lesson in expert.lessons if chapter in lesson.passage.document
    ]
    # No task mentions the subject of this section, so it may remain.
    assert not [heading for heading in remaining_headings if not heading.endswith("Survey Polygon Planning")]
    assert {known.task.text for known in expert.known} <= set(TASKS[chapter])
    unrelated_expert = syllabus.for_person(SIGNALS if chapter == SURVEY else SURVEY)
    assert get_chapters(unrelated_expert).count(chapter) >= 0.8 * get_chapters(novice).count(chapter)


def test_document_is_ordered_within_budget_and_deduplicated(course_space, syllabus):
    document = syllabus.for_novice()
    texts = [lesson.passage.text for lesson in document.lessons]
    assert 1000 < sum(len(text.split()) for text in texts) == document.words <= 1200
    assert {SIGNALS, WATER} <= set(get_chapters(document))
    assert len(set(texts)) == len(texts)  # although two courses have the chapter on water
    assert document.repeats
    records = [course_space.record("extract", lesson.passage.id) for lesson in document.lessons]
    assert records == sorted(records, key=lambda record: (record["document"], record["order"]))
    # The budget freed by known passages goes to the other chapter.
    assert get_chapters(syllabus.for_person(WATER)).count(SIGNALS) > get_chapters(document).count(SIGNALS)


def test_smooth_scores_at_most_doubles_score():
    passages = [TextUnit("passage", str(index), "", "", name) for index, name in enumerate("aaaaaab")]
    smoothed = smooth_scores(np.array([0.6, 0.01, 0.6, 0.6, 0.3, 0.6, 0.1]), passages)
    assert smoothed == pytest.approx([0.6, 0.02, 0.6, 0.6, 0.525, 0.6, 0.1])


def test_keeping_filters_and_reorders_lessons(syllabus):
    document = syllabus.for_novice()
    first, *_, last = document.lessons
    edited = document.keeping([last.passage.id, first.passage.id])
    assert (edited.lessons, edited.words) == ([last, first], last.words + first.words)
    with pytest.raises(NotFoundError, match="no passage"):
        document.keeping(["other"])


def test_all_formats_include_sources_and_escape_markup(syllabus):
    markup_lines = [
        "<script>alert(1)</script> &amp; [a](b) ![c](d) *e* `f`",
        "# g",
        "1. h",
        "---",
        "\\ {{ 7 * 7 }}",
    ]
    document = syllabus.for_person(WATER)
    first = document.lessons[0]
    markup_lesson = replace(
        first, passage=replace(first.passage, text="\n".join([*markup_lines, "bell\x07"]))
    )
    document = replace(document, title="<b>Raft</b>", lessons=[markup_lesson, *document.lessons[1:]])
    page, markdown = (
        LexborHTMLParser(render_html(document)),
        LexborHTMLParser(pyromark.html(render_markdown(document))),
    )
    word_document = docx.Document(io.BytesIO(render_docx(document)))
    assert len(page.css("script")) == 1
    assert not page.css("[src], link, b, a:not([href^='#'])")
    assert not markdown.css("script, a, img, b, em, code, hr, ol")
    assert word_document.paragraphs[0].style.name == "Title"
    for text in (
        page.text(),
        markdown.text(),
        "\n".join(paragraph.text for paragraph in word_document.paragraphs),
    ):
        assert all(line in text for line in [*markup_lines, "<b>Raft</b>", document.known[0].task.text])
        for lesson in document.lessons[1:]:
            assert lesson.passage.source in text
            assert " ".join(lesson.passage.text.split("\n")[-1].split()).removeprefix("• ") in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_html_course_persists_skipped_part(syllabus, tmp_path):
    click_script = """<script>
      if (!location.search) {
        document.querySelector("#part-2 [value=known]").click();
        location.search = "again";
      }
    </script>"""
    (file := tmp_path / "course.html").write_text(render_html(syllabus.for_novice()) + click_script, "utf-8")
    disabled_features = ["background-networking", "component-update", "sync", "gpu", "quic"]
    command = [
        "chromium",
        "--headless",
        "--no-first-run",
        *(f"--disable-{feature}" for feature in disabled_features),
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--virtual-time-budget=2000", "--dump-dom", file.as_uri()]
    page = LexborHTMLParser(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)
    parts = page.css(".part")
    assert [part.id for part in parts if "open" not in part.attributes] == ["part-2"]
    assert page.css_first("#remaining").text().startswith(f"{len(parts) - 1} of {len(parts)} parts left")


def test_batch_equals_single_documents_and_has_unique_file_names(syllabus, tmp_path):
    documents = list(syllabus.for_people(list(TASKS)))
    assert list(map(get_chapters, documents)) == [
        get_chapters(syllabus.for_person(person)) for person in TASKS
    ]
    renamed = [replace(documents[0], person=name) for name in ("../up", "a/b", "A_B")]
    files = [path for _, paths in save_documents(renamed, tmp_path / "out", ["md"]) for path in paths]
    assert sorted(files) == sorted((tmp_path / "out").iterdir())
    assert len({path.name.casefold() for path in files}) == 3


def test_invalid_arguments_raise_descriptive_errors(course_space, syllabus):
    with pytest.raises(NotFoundError, match=f"Did you mean '{WATER}'"):
        syllabus.for_person("FM21-76_Watr")
    with pytest.raises(InputError, match="is empty"):
        Syllabus(course_space, "")
    with pytest.raises(InputError, match="budget of 1 word or more"):
        Syllabus(course_space, "water", words=0)
    with pytest.raises(InputError, match="No extract is relevant to the description"):
        Syllabus(
            course_space, "Violins, cellos, oboes and bassoons play symphonies and sonatas for a person."
        )


def test_resume_serves_as_record_and_missing_record_raises(example_store, build_store, tmp_path):
    manual = next(
        source
        for source in open_space(example_store).manifest.config["sources"]
        if source["kind"] == "passage"
    )
    (tmp_path / "cv.csv").write_text(
        "id,text\nann,I cook. I inspect jet engine turbine blades for damage.\nbo,I cook.\n"
    )
    (tmp_path / "roster.csv").write_text("id,unit\nann,1\nbo,1\ncy,1\n")
    people = {"kind": "person", "id": "id", "max_rejects": 0.5}
    sources = [
        {**people, "path": str(tmp_path / "cv.csv")},
        {**people, "path": str(tmp_path / "roster.csv"), "keep": "unit"},
    ]
    syllabus = Syllabus(open_space(build_store(sources=[manual, *sources])), "Inspect the turbine blades.")
    ann, bo = syllabus.for_people(["ann", "bo"])
    assert ann.known[0].task.text == "I inspect jet engine turbine blades for damage."
    assert ann.known[0].id in [lesson.passage.id for lesson in bo.lessons]
    with pytest.raises((InputError, NotFoundError), match="'cy'"):
        syllabus.for_person("cy")


def test_batch_accepts_resumes_and_task_records(example_store, build_store, tmp_path):
    (cv := tmp_path / "cv.csv").write_text("id,text\nnew,I inspect jet engine turbine blades for damage.\n")
    sources = [*open_space(example_store).manifest.config["sources"], {"kind": "person", "path": str(cv)}]
    syllabus = Syllabus(open_space(build_store(sources=sources)), "Inspect the turbine blades.")
    documents = {
        document.person: document for document in syllabus.for_people(syllabus.partition_people()[0])
    }
    assert documents["new"].known[0].task.text == "I inspect jet engine turbine blades for damage."
    assert documents["P001"].known[0].task.kind == "task"


def test_training_command_handles_one_or_many_people(example_store, tmp_path):
    command = (
        "training",
        example_store,
        "--text",
        "A drone with a jet engine, turbine blades and a network firewall.",
    )
    single = run_cli_json(*command, "P001", "--document", tmp_path / "one.docx")
    assert "engine" in single["known"][0]["source"]
    assert len(run_cli_json(*command, "--novice")["lessons"]) > len(single["lessons"])
    assert "P001" in docx.Document(tmp_path / "one.docx").paragraphs[1].text
    rows = run_cli_json(*command, "--where", "occupation_id=jet-mechanic", "--folder", tmp_path / "all")
    assert len(list((tmp_path / "all").iterdir())) == 3 * len(rows) > 3
    for arguments, message in [
        ([], "Say who it is for"),
        (["P001", "--document", tmp_path / "a.pdf"], ".md, .docx or .html"),
        (["P001", "P002", "--document", tmp_path / "a.md"], "for one reader"),
        (["--where", "occupation_id=cook"], "passes the filter"),
    ]:
        result = run_cli(*command, *arguments)
        assert result.exit_code
        assert message in result.stderr
