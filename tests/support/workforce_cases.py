"""Queries with known occupations, from O*NET and real resumes, and ranking metrics on them."""

import random
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lsa_pipeline.apps.evaluation.baselines import build_object_baselines
from lsa_pipeline.apps.workforce import Group, Role, downsize, find, match_text, staff
from lsa_pipeline.sources import read_columns

CODE_COLUMN = "O*NET-SOC Code"


class Case(NamedTuple):
    text: str
    occupations: set[str]


def _read_rows(path, *names):
    return zip(*read_columns(path, names).select(names).to_pydict().values(), strict=True)


def load_emerging_tasks(onet_directory):
    rows = _read_rows(onet_directory / "Emerging Tasks.xlsx", CODE_COLUMN, "Task", "Category")
    return [Case(text, {code}) for code, text, category in rows if category == "New"]


def load_roles(path, occupation_ids):
    """Load lines of a role, a tab, and the prefixes of the codes that suit it."""
    rows = (line.split("\t") for line in path.read_text("utf-8").splitlines() if not line.startswith("#"))
    return [
        Case(text, {id for id in occupation_ids if id.startswith(tuple(prefixes.split()))})
        for text, prefixes in rows
    ]


def load_titled_documents(onet_directory, path, column):
    """Load resumes or jobs whose title, without seniority, is an Alternate Title. Titles are removed."""
    codes_by_title = defaultdict(set)
    titles_path = onet_directory / "Alternate Titles.xlsx"
    for code, *titles in _read_rows(titles_path, CODE_COLUMN, "Alternate Title", "Short Title"):
        for title in filter(None, titles):
            codes_by_title[re.sub(r" \(.*", "", title).lower()].add(code)
    cases = []
    for title, text in _read_rows(path, f"{column}_job_title", column):
        title = title.lower()
        base_title = re.sub(r"^(senior|lead|principal|regional|freelance) | i+$|,.*", "", title)
        if codes := codes_by_title.get(title) or codes_by_title.get(base_title):
            # The titles of earlier jobs are on the lines with their dates.
            lines = [line for line in text.splitlines() if not re.search(r"\b(19|20)\d\d\b", line)]
            text = re.sub(f"{re.escape(title)}|{re.escape(base_title)}", " ", "\n".join(lines), flags=re.I)
            cases.append(Case(text, codes))
    return cases


def hold_out_tasks(dataset_directory, count, seed=0):
    """Remove `count` task texts, under all their ids, from a synthetic dataset. Return their cases."""
    tasks = list(_read_rows(dataset_directory / "tasks.csv", "task_id", "task", "occupation_id"))
    held_out = {text: set() for text in random.Random(seed).sample(sorted({row[1] for row in tasks}), count)}
    ids = [id for id, text, _ in tasks if text in held_out]
    for _, text, code in tasks:
        held_out.get(text, set()).add(code)
    options = pyarrow.csv.ConvertOptions(column_types={"task_id": pa.string()})
    for name in "tasks.csv", "duties.csv", "service_records.csv":
        table = pyarrow.csv.read_csv(dataset_directory / name, convert_options=options)
        pyarrow.csv.write_csv(table.filter(~pc.field("task_id").isin(ids)), dataset_directory / name)
    return [Case(*item) for item in held_out.items()]


def compute_metrics(rankings, cases):
    """Compute mean metrics. `rankings` holds the occupations of each case's results, best first."""
    masks = [np.isin(ranking, list(case.occupations)) for ranking, case in zip(rankings, cases, strict=True)]
    return {
        "MRR": np.mean([1 / (1 + mask.argmax()) if mask.any() else 0 for mask in masks]),
        "hit@1": np.mean([mask[:1].any() for mask in masks]),
        "hit@10": np.mean([mask[:10].any() for mask in masks]),
        "precision@10": np.mean([mask[:10].sum() / 10 for mask in masks]),
    }


def evaluate_baselines(space, cases, kind, column, top):
    """Compute the metrics of each keyword baseline. `column` holds the occupation of an object of `kind`."""
    occupations = np.array(space.objects(kind)[column].to_pylist())
    baselines = build_object_baselines(space, [case.text for case in cases], kind)
    return {
        name: compute_metrics(
            occupations[np.argsort(-(queries @ objects.T).toarray(), kind="stable")[:, :top]], cases
        )
        for name, (queries, objects) in baselines.items()
    }


def evaluate_occupation_ranking(workforce, cases):
    results = [match_text(workforce, case.text, "occupation", top=100, evidence=False) for case in cases]
    metrics = compute_metrics([[match.id for match in result.matches] for result in results], cases)
    return {"ours": metrics, **evaluate_baselines(workforce.space, cases, "occupation", "id", 100)}


def evaluate_person_ranking(workforce, cases):
    results = [find(workforce, case.text, top=100, evidence=False) for case in cases]
    rankings = [[match.columns["occupation_id"] for match in result.matches] for result in results]
    baselines = evaluate_baselines(workforce.space, cases, "person", "occupation_id", 100)
    return {"ours": compute_metrics(rankings, cases), **baselines}


def evaluate_roles(workforce, cases):
    """Measure the top five people, the strong matches among the top ten, and the posts that are filled."""
    occupations = np.array(workforce.space.objects("person")["occupation_id"].to_pylist())
    precisions, strong_results, fills, correct_fills, absent_fills = [], [], [], [], []
    for case in cases:
        matches = find(workforce, case.text, evidence=False).matches
        is_correct = {match.id: match.columns["occupation_id"] in case.occupations for match in matches}
        precisions.append(sum(list(is_correct.values())[:5]) / 5)
        strong_results.append([is_correct[match.id] for match in matches if match.strength == "strong"])
        roles, absent_ids = (
            [Role("role", case.text)],
            workforce.ids[np.isin(occupations, [*case.occupations])],
        )
        people = staff(workforce, roles).roles[0].people
        fills.append(bool(people))
        correct_fills += [person.columns["occupation_id"] in case.occupations for person in people]
        absent_fills.append(not staff(workforce, roles, exclude=absent_ids).unfilled)
    return {
        "precision@5": np.mean(precisions),
        "strong precision": np.mean(np.concatenate(strong_results)),
        "with a strong match": np.mean(list(map(bool, strong_results))),
        "filled": np.mean(fills),
        "filled correctly": np.mean(correct_fills),
        "filled without the right people": np.mean(absent_fills),
    }


def evaluate_downsizing(workforce, group_size=2000, transfer_count=1000):
    """Return the cosine of the remaining members with the whole group, for each selection method."""
    rng = np.random.default_rng(0)
    rows = rng.choice(workforce.person_count, group_size, replace=False)
    vectors = workforce.space.vectors("person")[rows]
    group_sum = vectors.sum(axis=0)

    def compute_cosine(retained):
        total = vectors[retained].sum(axis=0)
        return float(total @ group_sum / np.linalg.norm(total) / np.linalg.norm(group_sum))

    remaining_ids = downsize(workforce, Group(workforce.ids[rows].tolist()), transfer_count).remaining
    nearest_first = np.argsort(-vectors @ group_sum)
    return {
        "ours": compute_cosine(np.isin(rows, workforce.find_rows(remaining_ids))),
        "best of 100 random": max(
            compute_cosine(rng.permutation(group_size)[transfer_count:]) for _ in range(100)
        ),
        "transfer the nearest": compute_cosine(nearest_first[transfer_count:]),
        "retain the nearest": compute_cosine(nearest_first[:-transfer_count]),
    }
