"""Gaps, repeats and training documents on real manuals, against O*NET's occupations."""

import pytest

from lsa_pipeline import open_space
from lsa_pipeline.apps.curriculum import coverage, repeats
from lsa_pipeline.apps.training import Syllabus, render_html, render_markdown
from tests.support.coverage_labels import (
    FIRST_AID,
    GLOSSARY,
    MEDICINE,
    RADIO,
    RELATED_PAIRS,
    SURVEY_DATA,
    TRANSECTS,
    UNRELATED_PAIRS,
    create_manual_sources,
    measure_verdicts,
)


@pytest.fixture(scope="module")
def space(shared_data, build_store):
    return open_space(build_store(sources=create_manual_sources(shared_data)))


@pytest.mark.parametrize("split", ["tuning", "validation"])
def test_related_pairs_have_few_gaps_and_unrelated_pairs_many(space, split):
    assert measure_verdicts(space, RELATED_PAIRS[split])[:, :, 0].max() <= 0.25
    assert measure_verdicts(space, UNRELATED_PAIRS[split][:8])[:, :, 0].min() >= 0.7


def test_held_out_pairs_keep_their_documented_results(space):
    """The target is every pair. docs/courses.md names the three that miss it."""
    related, unrelated = (
        measure_verdicts(space, pairs["held_out"]) for pairs in (RELATED_PAIRS, UNRELATED_PAIRS)
    )
    assert (related[:, :, 0] <= 0.25).all(axis=1).sum() >= 5  # of 6
    assert (unrelated[:, :, 0] >= 0.7).all(axis=1).sum() >= 21  # of 23


def test_first_aid_manual_serves_emergency_medical_technicians(space):
    result = coverage(space, "manual", "occupation", [FIRST_AID], ["29-2042.00"])
    assert any(match.item.text.startswith("Administer first aid") for match in result.taught)
    assert all(match.matches for match in result.taught + result.uncertain)
    assert not any(match.matches for match in result.untaught + result.unneeded)
    assert "PREFACE" not in {passage.heading for match in result.uncertain for passage in match.matches}
    unneeded_headings = " ".join(match.item.heading for match in result.unneeded).lower()
    assert not [word for word in ("tourniquet", "breathing", "shock") if word in unneeded_headings]


def test_glossary_teaches_no_task(space):
    result = coverage(space, "manual", "occupation", [GLOSSARY], ["49-3011.00"])
    assert result.uncertain
    assert not result.taught


def test_repeats_finds_paraphrased_procedures_once(space):
    result = repeats(space, "manual", [MEDICINE, FIRST_AID])
    headings = " ".join(f"{pair.passage.heading} {pair.other.heading}" for pair in result.passages).lower()
    assert all(name in headings for name in ("pressure dressing", "pressure points", "bee and wasp"))
    assert len({frozenset([pair.passage, pair.other]) for pair in result.passages}) == len(result.passages)
    assert not repeats(space, "manual", [FIRST_AID, GLOSSARY, RADIO, SURVEY_DATA, TRANSECTS]).passages


def test_minor_topic_gets_its_own_section_and_not_only_an_overview(space):
    description = (
        "The medic uses a new trauma kit. They stop bleeding with tourniquets and pressure dressings, "
        "open the airway, splint fractures, and treat shock and burns."
    )
    lessons = Syllabus(space, description).for_novice().lessons
    headings = " ".join(lesson.passage.heading for lesson in lessons).lower()
    assert all(word in headings for word in ("fracture", "shock", "burn"))


def test_document_covers_each_clause_within_small_budget(space):
    document = Syllabus(space, "Medics splint fractures, and treat shock and burns.", words=700).for_novice()
    headings = " ".join(lesson.passage.heading for lesson in document.lessons).lower()
    assert all(word in headings for word in ("fracture", "shock", "burn"))
    assert not document.uncovered
    assert {(item.topic.text, item.reason) for item in document.keeping([]).uncovered} == {
        (text, "removed") for text in ("splint fractures", "treat shock", "burns")
    }


def test_document_lists_topics_without_reading_and_omits_other_subjects(space):
    description = (
        "The new system is a delivery robot. Technicians operate two-way radios and solder connectors. "
        "They charge lithium batteries. They inspect the propellers and the gearbox."
    )
    document = Syllabus(space, description).for_novice()
    assert {lesson.passage.document.removesuffix(".pdf") for lesson in document.lessons} == {RADIO}
    uncovered = [item.topic.text for item in document.uncovered]
    assert uncovered == [
        "solder connectors",
        "charge lithium batteries",
        "inspect the propellers",
        "the gearbox",
    ]
    for text in render_markdown(document), render_html(document):
        assert "charge lithium batteries (no reading)" in text
