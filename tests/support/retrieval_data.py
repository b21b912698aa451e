"""Public retrieval collections, and the mean average precision of each ranking and of bm25s on them.

A collection is a name, a mapping from ids to texts, and a list of (query text, relevant ids).
"""

import csv
import re
from collections import defaultdict
from functools import partial

import bm25s
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import Stemmer
from python_calamine import CalamineWorkbook

from lsa_pipeline import build_space, open_space

MAX_QUERIES = 1500
RANKINGS = ["blended", "keyword", "cosine"]
# Documents, queries and judgments.
COLLECTION_FILES = {
    "med": ("MED.ALL", "MED.QRY", "MED.REL"),
    "cran": ("cran.all.1400", "cran.qry", "cranqrel"),
}


def read_smart_records(path, fields="TW"):
    """Return the `fields` of each record of a SMART file, keyed by 1-based position, as in the judgments."""
    records = [
        re.split(r"(?m)^\.([A-Z])\s*$", record) for record in re.split(r"(?m)^\.I .*\n", path.read_text())[1:]
    ]
    return {
        str(number): " ".join(
            text for name, text in zip(parts[1::2], parts[2::2], strict=True) if name in fields
        )
        for number, parts in enumerate(records, 1)
    }


def group_pairs(pairs):
    groups = defaultdict(set)
    for key, value in pairs:
        groups[key].add(value)
    return groups


def load_classic_collections(data_directory):
    """Yield MED, Cranfield, and two variants of Cranfield with short documents."""
    for title, name, id_column in ("MED", "med", 2), ("Cranfield", "cran", 1):
        documents_path, queries_path, judgments_path = (
            data_directory / "retrieval" / name / file for file in COLLECTION_FILES[name]
        )
        rows = map(str.split, judgments_path.read_text().splitlines())
        relevant_ids = group_pairs((row[0], row[id_column]) for row in rows if row[2] != "-1")
        queries = [(text, relevant_ids[id]) for id, text in read_smart_records(queries_path).items()]
        yield title, (texts := read_smart_records(documents_path)), queries
    yield "Cranfield's titles", (titles := read_smart_records(documents_path, "T")), queries
    yield (
        "Cranfield, every other one a title",
        {id: (titles if int(id) % 2 else texts)[id] for id in texts},
        queries,
    )


def read_onet_rows(data_directory, name):
    workbook = CalamineWorkbook.from_path(data_directory / "onet" / "db_29_0_excel" / f"{name}.xlsx")
    return workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]


def load_short_record_collections(data_directory):
    """Yield collections of ESCO and O*NET labels."""
    with open(data_directory / "skills" / "esco" / "skills_en.csv", newline="") as file:
        skills = {row["conceptUri"]: row for row in csv.DictReader(file)}
    labels = {id: row["preferredLabel"] for id, row in skills.items()}
    synonyms = [(row["altLabels"].split("\n")[0], {id}) for id, row in skills.items() if row["altLabels"]]
    yield "ESCO labels, by another label", labels, synonyms
    descriptions = {id: row["description"] for id, row in skills.items()}
    yield "ESCO descriptions, by label", descriptions, [(label, {id}) for id, label in labels.items()]
    for name, query_column in ("Alternate Titles", 1), ("Technology Skills", 4):
        pairs = [(row[query_column], str(row[2]).strip()) for row in read_onet_rows(data_directory, name)]
        yield f"O*NET {name}", {text: text for _, text in pairs}, list(group_pairs(pairs).items())


def compute_mean_average_precision(score_query, ids, queries):
    """Break ties at random, with the same seed for every method."""
    permutation, precisions = np.random.default_rng(0).permutation(len(ids)), []
    indices = {ids[row]: index for index, row in enumerate(permutation)}
    for text, relevant_ids in queries:
        scores = score_query(text)[permutation]
        preceding_counts = [
            np.sum(scores[:index] >= scores[index]) + np.sum(scores[index:] > scores[index])
            for index in (indices[id] for id in relevant_ids if id in indices)
        ]
        ranks = 1 + np.sort(preceding_counts)
        precisions.append(np.sum(np.arange(1, len(ranks) + 1) / ranks) / len(relevant_ids))
    return np.mean(precisions)


def measure_rankings(space, kind, texts, queries):
    """Return the mean average precision of each ranking, and of bm25s on `texts`."""
    queries, ids = queries[:: -(-len(queries) // MAX_QUERIES)], space.ids(kind)
    tokenize = partial(
        bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False
    )
    (peer := bm25s.BM25()).index(tokenize([texts[id] for id in ids]), show_progress=False)
    methods = {name: partial(space.scores, kind=kind, ranking=name) for name in RANKINGS}
    methods["bm25s"] = lambda text: peer.get_scores_from_ids(peer.get_tokens_ids(tokenize(text)[0]))
    return {name: compute_mean_average_precision(method, ids, queries) for name, method in methods.items()}


def measure_collection(output_directory, texts, queries):
    """Build a space of `texts` in `output_directory`, which must not exist, and return `measure_rankings`."""
    output_directory.mkdir(parents=True)
    pq.write_table(
        pa.table({"id": list(texts), "text": list(texts.values())}), output_directory / "texts.parquet"
    )
    sources = [{"kind": "record", "path": str(output_directory / "texts.parquet")}]
    build_space({"sources": sources}, output_directory / "space")
    return measure_rankings(open_space(output_directory / "space"), "record", texts, queries)
