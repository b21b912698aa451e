"""Count the known gaps, repeats and training passages in real manuals."""

from collections import Counter

from benchmarks.support.corpora import write_background_passages
from benchmarks.support.harness import reset_directory
from benchmarks.support.onet import build_people_store, create_occupation_sources
from lsa_pipeline import build_space, open_space
from lsa_pipeline.apps.curriculum import calibrate, coverage, repeats
from lsa_pipeline.apps.curriculum.gaps import VERDICTS
from lsa_pipeline.apps.training import Syllabus
from tests.support.coverage_labels import (
    RELATED_PAIRS,
    UNRELATED_PAIRS,
    create_manual_sources,
    measure_verdicts,
)
from tests.support.manual_cases import SYSTEMS, TASKS, drop_words, write_courses

COPIED_CHAPTERS = {"copy": ["FM21-76_Water"], "edited": ["FM21-76_Shelter"]}


def count_findings(space):
    counts = Counter()
    for chapter, tasks in TASKS.items():
        unit, other_units = f"all/{chapter}", [f"all/{other}" for other in TASKS if other != chapter]
        result = coverage(space, "unit", "job", [unit, *other_units], [chapter])
        result_without_unit = coverage(space, "unit", "job", other_units, [chapter])
        counts["tasks"] += len(tasks)
        counts["taught"] += len(result.taught)
        counts["uncertain"] += len(result.uncertain)
        for verdict in "untaught", "uncertain", "taught":
            counts[f"{verdict} once removed"] += len(getattr(result_without_unit, verdict))
        for finding in "needed", "uncertain_passages", "unneeded":
            for match in getattr(result, finding):
                counts[f"{'own' if unit in match.owners else 'other'} passages {finding}"] += 1
        syllabus = Syllabus(space, SYSTEMS[chapter], words=100_000)
        for reader, document in ("novice", syllabus.for_novice()), ("expert", syllabus.for_person(chapter)):
            counts[f"{reader} gets"] += sum(chapter in lesson.passage.document for lesson in document.lessons)
    for course, [chapter] in COPIED_CHAPTERS.items():
        matches = {
            match.passage: match for match in repeats(space, "course").passages if match.course == course
        }
        counts[f"{course} passages"] = len(space.parts("course", course))
        counts[f"{course} repeated"] = sum(chapter in match.other.document for match in matches.values())
    counts["false repeats"] = len(repeats(space, "unit", [f"all/{chapter}" for chapter in TASKS]).passages)
    return dict(counts)


def evaluate_chapters(options):
    """Use a space of the chapters and their tasks alone, and one with O*NET and background text too."""
    tasks = create_occupation_sources(options.data)[0] | {"group_by": {"job": "O*NET-SOC Code"}}
    path = write_background_passages(options.data, options.scratch)
    background = {"kind": "reading", "path": str(path), "background": True}
    for title, extra_sources in ("chapters alone", []), ("with O*NET and background", [tasks, background]):
        directory = reset_directory(options.scratch / "courses")
        sources = write_courses(options.data, directory, {"all": TASKS, **COPIED_CHAPTERS})
        drop_words(directory / "courses" / "edited" / "FM21-76_Shelter.md")
        build_space({"sources": sources + extra_sources}, directory / "space")
        space = open_space(directory / "space")
        print(title, calibrate(space, "extract"), count_findings(space), sep="\n  ")


def evaluate_labelled_pairs(options):
    """Print the mean, minimum and maximum share of each verdict over the labelled manuals and occupations."""
    directory = reset_directory(options.scratch / "manuals")
    build_space({"sources": create_manual_sources(options.data)}, directory / "space")
    space = open_space(directory / "space")
    for title, pairs_by_split in ("related", RELATED_PAIRS), ("unrelated", UNRELATED_PAIRS):
        for split, pairs in pairs_by_split.items():
            shares = measure_verdicts(space, pairs).reshape(len(pairs), -1)
            print(f"{len(pairs)} {title} pairs, {split}")
            for verdict, column in zip(VERDICTS, shares.T, strict=True):
                print(f"  {verdict}: {column.mean():.0%}, from {column.min():.0%} to {column.max():.0%}")


def evaluate_prior_knowledge(options):
    """Print how many passages on a trauma kit the people of four occupations are assumed to know."""
    space = open_space(build_people_store(options, options.people))
    syllabus = Syllabus(space, SYSTEMS["FM21-76_Medicine"])
    for code in "29-2043.00", "29-1141.00", "13-2011.00", "49-3011.00":
        documents = list(syllabus.for_people(syllabus.partition_people({"occupation_id": code})[0]))
        first = documents[0]
        relevant_count = first.repeats + first.over_budget + len(first.lessons + first.known)
        known_count = sum(len(document.known) for document in documents) / len(documents)
        title = space.record("occupation", code)["title"]
        print(f"{title}: {known_count:.1f} of {relevant_count} trauma passages known")


def add_arguments(parser):
    parser.add_argument("--people", type=int, default=9000)


def run_benchmark(options):
    evaluate_labelled_pairs(options)
    evaluate_chapters(options)
    evaluate_prior_knowledge(options)
