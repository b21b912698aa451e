"""Compare course recommendations with TF-IDF and random choice, by their coverage of Coursera's tags."""

import random

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.support.skill_datasets import LabeledDataset, load_courses
from lsa_pipeline.apps.skills import Extractor, Skill
from lsa_pipeline.apps.skills.curriculum import gap, profile, recommend
from lsa_pipeline.sources import read_columns

TRIAL_COUNT, VACANCY_COUNT, RECOMMENDATION_COUNT = 200, 10, 5
ALIGNED_ROW_COUNT = 200


def load_aligned_courses(data_directory):
    """Load the file's last rows. In earlier rows, many descriptions have another course's tags."""
    path = data_directory / "skills/courses/coursera_courses.csv"
    aligned_texts = set(
        read_columns(path, ["course_description"])["course_description"].to_pylist()[-ALIGNED_ROW_COUNT:]
    )
    splits = [load_courses(data_directory, is_test) for is_test in (False, True)]
    rows = {
        text: tags
        for split in splits
        for text, tags in zip(split.texts, split.expected_labels, strict=True)
        if text in aligned_texts
    }
    return LabeledDataset("courses", splits[0].taxonomy, list(rows), list(rows.values()))


def select_rows(skill_lists, rows):
    return {str(row): skill_lists[row] for row in rows}


def recommend_courses(skill_lists, vacancy_rows, course_rows):
    choices = recommend(
        select_rows(skill_lists, course_rows),
        gap({}, profile(select_rows(skill_lists, vacancy_rows))),
        RECOMMENDATION_COUNT,
    )
    return [int(choice.course) for choice in choices]


def run_benchmark(options):
    courses = load_aligned_courses(options.data)
    extracted = Extractor(courses.taxonomy).extract(courses.texts)
    tagged = [[Skill(tag, tag, "hard", 1, ()) for tag in sorted(tags)] for tags in courses.expected_labels]
    vectors = TfidfVectorizer(sublinear_tf=True, stop_words="english").fit_transform(courses.texts)
    cosines, rng, coverage = (vectors @ vectors.T).toarray(), random.Random(0), {}
    for _ in range(TRIAL_COUNT):
        # One course and its nearest neighbors simulate the vacancies of a field.
        nearest = np.argsort(-cosines[rng.randrange(len(cosines))])
        vacancy_rows, course_rows = nearest[:VACANCY_COUNT], np.sort(nearest[VACANCY_COUNT:])
        choices = {
            "at random": rng.sample(list(course_rows), RECOMMENDATION_COUNT),
            "most similar by tf-idf": course_rows[
                np.argsort(-cosines[vacancy_rows].sum(axis=0)[course_rows])[:RECOMMENDATION_COUNT]
            ],
            "recommended": recommend_courses(extracted, vacancy_rows, course_rows),
            "recommended from the tags themselves": recommend_courses(tagged, vacancy_rows, course_rows),
        }
        demand = profile(select_rows(tagged, vacancy_rows))
        for name, rows in choices.items():
            coverage.setdefault(name, []).append(gap(select_rows(tagged, rows), demand).coverage)
    print(f"{len(cosines)} courses")
    for name, values in coverage.items():
        print(f"{name}: {np.mean(values):.3f} ± {np.std(values) / np.sqrt(TRIAL_COUNT):.3f}")
