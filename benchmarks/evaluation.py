"""Measure agreement with human judgments through `lsa evaluate`, against its keyword baselines."""

from benchmarks.support.harness import (
    build_store,
    print_scores,
    time_lsa,
    write_config,
    write_passages_config,
)
from tests.support.evaluation_data import write_collection, write_lee_ratings, write_mohler_marks


def evaluate_store(title, store, *test_arguments, metric=None):
    """Print and return the score of each method and baseline. `metric` defaults to the test's main one."""
    report = time_lsa("evaluate", store, *test_arguments).output
    metric = metric or report["measure"]
    results = report["methods"] | report["baselines"]
    scores = {method: result[metric] for method, result in results.items() if result[metric] is not None}
    print_scores(f"{title}, {metric} of {report['cases']:,}", scores)
    return scores


def evaluate_retrieval(data_directory, output_directory):
    from RAKE import SmartStopList  # in the `bench` dependency group, which the tests do not install

    def evaluate_collection(title, name, metric=None, **settings):
        documents, queries, judgments = write_collection(data_directory, output_directory, name)
        sources = [{"kind": "document", "path": str(documents)}]
        store = build_store(write_config(output_directory / name, sources=sources, **settings))
        return evaluate_store(title, store, "retrieval", judgments, "--queries", queries, metric=metric)

    med, cranfield = evaluate_collection("MED", "med"), evaluate_collection("Cranfield", "cran")
    print_scores("Mean MAP", {method: (med[method] + cranfield[method]) / 2 for method in med})
    evaluate_collection(
        "MED as in Deerwester et al., who report 0.51 for LSI and 0.45 for term matching",
        "med",
        "9-point precision",
        language="none",
        stop_words=SmartStopList(),
        weighting="none",
        dimensions=100,
    )


def evaluate_general_space(data_directory, output_directory):
    store = build_store(
        write_passages_config(output_directory / "general", data_directory / "general", table=False)
    )
    ratings_directory = data_directory / "similarity"
    evaluate_store("Lee", store, "similarity", write_lee_ratings(data_directory, output_directory))
    names = "--name=first=# Word 1", "--name=second=Word 2", "--name=rating=Human (mean)"
    evaluate_store("WordSim-353", store, "similarity", ratings_directory / "wordsim353.tsv", *names)
    columns = "--columns=first,second,rating"
    evaluate_store("MEN", store, "similarity", ratings_directory / "men3000.txt", columns)
    choices = ratings_directory / "lsafun_syntest20.csv"
    evaluate_store("Synonyms and antonyms", store, "choices", choices, "--name=answer=correct")
    for word, synonym in ("physician", "doctor"), ("tire", "wheel"):
        neighbors = time_lsa("words", "nearest", store, word, "--top=100000").output
        rank = [neighbor["word"] for neighbor in neighbors].index(synonym) + 1
        print(f"{synonym!r} is neighbor {rank} of {word!r}")
    for title, references in ("Mohler from the reference", True), ("Mohler from marked examples", False):
        marks = write_mohler_marks(data_directory, output_directory, references=references)
        evaluate_store(title, store, "grading", marks)


PARTS = {"retrieval": evaluate_retrieval, "general": evaluate_general_space}


def add_arguments(parser):
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))


def run_benchmark(options):
    for name in options.only:
        PARTS[name](options.data, options.scratch / "evaluation")
