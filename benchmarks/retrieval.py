"""Compare the mean average precision of each search ranking with that of bm25s, on nine collections."""

from benchmarks.support.harness import print_scores, reset_directory
from benchmarks.support.onet import create_occupation_sources, get_onet_directory, load_new_task_queries
from lsa_pipeline import build_space, open_space
from tests.support.retrieval_data import (
    group_pairs,
    load_classic_collections,
    load_short_record_collections,
    measure_collection,
    measure_rankings,
    read_onet_rows,
)


def measure_new_tasks(data_directory, store, with_descriptions):
    """Each query has one relevant occupation, so its average precision is the reciprocal rank."""
    sources = create_occupation_sources(data_directory)
    tasks = group_pairs((row[0], row[3]) for row in read_onet_rows(data_directory, "Task Statements"))
    if with_descriptions:
        path = str(get_onet_directory(data_directory) / "Occupation Data.xlsx")
        columns = {"id": "O*NET-SOC Code", "text": ["Title", "Description"], "keep": ["Title"]}
        sources.append({"kind": "occupation", "path": path, **columns})
        for code, title, description in read_onet_rows(data_directory, "Occupation Data"):
            tasks[code] |= {title, description}
    build_space({"sources": sources}, store)
    texts = {id: " ".join(task_texts) for id, task_texts in tasks.items()}
    return measure_rankings(open_space(store), "occupation", texts, load_new_task_queries(data_directory))


def run_benchmark(options):
    directory = reset_directory(options.scratch / "retrieval")
    collections = [*load_classic_collections(options.data), *load_short_record_collections(options.data)]
    for index, (title, texts, queries) in enumerate(collections):
        print_scores(title, measure_collection(directory / str(index), texts, queries))
    for name, with_descriptions in ("tasks only", False), ("with descriptions", True):
        scores = measure_new_tasks(options.data, directory / name, with_descriptions)
        print_scores(f"O*NET new tasks to occupations, {name} (MRR)", scores)
