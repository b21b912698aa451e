"""The results of every reader call on each version of a store, as JSON."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import issparse

from lsa_pipeline import Space, open_space
from tests.contract.support import run_json

TEXTS = ["repair a leak in the fuel pump", "dress the wound of a zebra", "xyzzy"]
SENIOR = {"years": 9}


def _map_kinds(call):
    return lambda space: {kind: call(space, kind) for kind in space.kinds}


def _map_last_objects(call):
    return _map_kinds(lambda space, kind: call(space, kind, space.ids(kind)[-1]))


def _require_embeddings(call):
    return lambda space: call(space) if space.manifest.sentences else None


def _get_top_id(hits):
    """A later release may fuse scores differently, but must still find the same best object."""
    return [hit.id for hit in hits[:1]]


# The calls on each version. `write.py` checks that they cover every public name of a space.
CALLS = {
    "load": lambda space: space.load() is space,
    "version": lambda space: space.version,
    "manifest": lambda space: space.manifest,
    "basis_id": lambda space: space.basis_id,
    "frame_id": lambda space: space.frame_id,
    "align": lambda space: space.align(space.vectors("task")),
    "schema": lambda space: dict(space.schema),
    "truncate": lambda space: space.truncate(2).vectors("task"),
    "aggregate_parts": lambda space: space.aggregate_parts("trade", {"task": space.vectors("task")}),
    "singular_values": lambda space: space.singular_values,
    "kinds": lambda space: space.kinds,
    "ids": _map_kinds(lambda space, kind: space.ids(kind)),
    "vectors": _map_kinds(lambda space, kind: space.vectors(kind)),
    "objects": _map_kinds(lambda space, kind: space.objects(kind)),
    "has_labels": _map_kinds(lambda space, kind: space.has_labels(kind)),
    "resolve_id": _map_last_objects(lambda space, kind, id: space.resolve_id(kind, id)),
    "columns": _map_kinds(lambda space, kind: space.columns(kind)),
    "records": _map_kinds(lambda space, kind: space.records(kind, [1, 0])),
    "rows": _map_last_objects(lambda space, kind, id: space.rows(kind, [id])),
    "vector": _map_last_objects(lambda space, kind, id: space.vector(kind, id)),
    "record": _map_last_objects(lambda space, kind, id: space.record(kind, id)),
    "similar": _map_last_objects(lambda space, kind, id: space.similar(kind, id, to="task", top=3)),
    "similarities": lambda space: list(space.similarities("person", ["007"], "task")),
    "mask": lambda space: space.mask("person", SENIOR),
    "parts": lambda space: space.parts("person", "Zoë"),
    "links": lambda space: {kind: space.links(kind) for kind in ["person", "trade", "manual"]},
    "skills": lambda space: space.manifest.skills and _map_kinds(Space.skills)(space),
    "encoder": lambda space: space.encoder,
    "sentence_vectors": _require_embeddings(_map_kinds(Space.sentence_vectors)),
    "encode": _require_embeddings(lambda space: space.encode(TEXTS)),
    "sentence_likeness": _require_embeddings(
        lambda space: space.sentence_likeness(space.encode(TEXTS[0]), space.sentence_vectors("task")).argmax()
    ),
    "rule": lambda space: [space.rule.tokenize(text) for text in TEXTS],
    "terms": lambda space: space.terms,
    "term_vectors": lambda space: space.term_vectors,
    "term_rows": lambda space: space.term_rows(["fuel", "fuel pump", "xyzzy"]),
    "count_terms": lambda space: sorted(space.count_terms(TEXTS).terms),
    "weighted": lambda space: space.weighted(TEXTS),
    "unknown_words": lambda space: space.unknown_words(TEXTS[1]),
    "embed": lambda space: space.embed(TEXTS),
    "project": lambda space: space.project(space.weighted(TEXTS)),
    "embed_known": lambda space: space.embed_known(TEXTS),
    "compare": lambda space: [space.compare(TEXTS, TEXTS, score) for score in ["cosine", "keyword"]],
    "search": lambda space: [
        space.search(TEXTS[0], "person", where=SENIOR, ranking="cosine"),
        *(
            _get_top_id(space.search("tourniquet", "task", ranking=ranking))
            for ranking in ["blended", "keyword"]
        ),
    ],
    "search_many": lambda space: [
        _get_top_id(hits) for hits in space.search_many(["fuel pump leak", "tourniquet"], "task")
    ],
    "scores": _map_kinds(lambda space, kind: space.scores(TEXTS[0], kind, "keyword")),
    "scores_many": lambda space: list(space.scores_many(TEXTS, "task", "cosine")),
    "explain": lambda space: space.explain(space.search("router", "passage", 1, ranking="keyword"), "router"),
    "nearest": lambda space: space.nearest(space.embed(TEXTS), "trade", top=2),
    "table": lambda space: [space.table(table.source, table.target) for table in space.manifest.tables],
}


def collect_answers(store):
    """The working directory must contain `encoder/`, if the manifests name it."""
    versions = run_json(f"versions {store}")
    answers = {
        "tags": {tag: entry["version"] for entry in versions for tag in entry["tags"]},
        "runs": run_json(f"status {store}")["runs"],
        "versions": {
            str(entry["version"]): {
                name: call(open_space(store, entry["version"])) for name, call in CALLS.items()
            }
            for entry in versions
        },
    }
    return msgspec.json.decode(msgspec.json.encode(answers, enc_hook=_to_json_value))


def assert_includes(actual, recorded, path=""):
    """A later release may add keys, and may round differently."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert name in actual, f"{path}/{name}"
            assert_includes(actual[name], value, f"{path}/{name}")
    elif isinstance(recorded, list):
        assert len(actual) == len(recorded), path
        for index, pair in enumerate(zip(actual, recorded, strict=True)):
            assert_includes(*pair, f"{path}/{index}")
    else:
        assert actual == (pytest.approx(recorded, abs=1e-4) if type(recorded) is float else recorded), path


def _to_json_value(value):
    if isinstance(value, pa.Table):
        return value.to_pydict()
    if issparse(value):
        return value.toarray()
    if isinstance(value, np.ndarray | np.generic):
        return (value.astype(float).round(6) if value.dtype.kind == "f" else value).tolist()
    return list(value)  # the hits of a search
