"""Public evaluation data, converted to the tables that `lsa build` and `lsa evaluate` read."""

import csv
import re

import numpy as np

from tests.support.retrieval_data import COLLECTION_FILES, read_smart_records


def _write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_collection(data_directory, output_directory, name):
    """Return the paths of documents, queries and judgments. Cranfield's grade -1 counts as not relevant."""
    *text_paths, judgments_path = (
        data_directory / "retrieval" / name / file for file in COLLECTION_FILES[name]
    )
    documents, queries = (
        [(id, re.sub(r"\s+", " ", text).strip()) for id, text in read_smart_records(path).items()]
        for path in text_paths
    )
    judgments = ([row[0], *row[-2:]] for row in map(str.split, judgments_path.read_text().splitlines()))
    return (
        _write_csv(output_directory / f"{name}.csv", ["id", "text"], documents),
        _write_csv(output_directory / f"{name}-queries.csv", ["id", "text"], queries),
        _write_csv(output_directory / f"{name}-judgments.csv", ["query", "id", "relevance"], judgments),
    )


def write_lee_ratings(data_directory, output_directory):
    texts = (data_directory / "similarity" / "lee.cor").read_text("latin-1").splitlines()
    ratings = np.loadtxt(data_directory / "similarity" / "similarities0-1.txt")
    pairs = zip(*np.triu_indices(len(texts), 1), strict=True)
    rows = ([texts[first], texts[second], ratings[first, second]] for first, second in pairs)
    return _write_csv(output_directory / "lee.csv", ["first", "second", "rating"], rows)


def write_mohler_marks(data_directory, output_directory, *, references):
    """Write the 2,273 answers on which the authors published results."""
    columns = {"question": "question_id", "answer": "student_answer", "mark": "score_avg"}
    columns |= {"reference": "reference_answer"} if references else {}
    with open(data_directory / "essays" / "mohler2011.csv", encoding="utf-8", newline="") as file:
        rows = [
            [row[name] for name in columns.values()] for row in csv.DictReader(file) if row["excluded"] == "0"
        ]
    return _write_csv(
        output_directory / f"mohler-{'references' if references else 'marks'}.csv", columns, rows
    )
