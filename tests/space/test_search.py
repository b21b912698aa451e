import csv
import math
from collections import Counter
from unittest.mock import create_autospec

import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.errors import InputError, NotFoundError
from lsa_pipeline.linalg.top_k.quantized_index import QuantizedIndex
from lsa_pipeline.space import ReaderOptions, parse_where
from lsa_pipeline.store.store import Store
from tests.space import notes_corpus

pytestmark = pytest.mark.kernels

ALWAYS_QUANTIZED = ReaderOptions(min_quantized_entries=0)
RANKINGS = ["blended", "cosine", "keyword"]
QUERIES = ["turbine valve", "bake bread in the oven", "ZX-9931Q", "", "unheard of", "fuel pump jury jury"]


def get_ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize("ranking", RANKINGS)
def test_topic_words_retrieve_that_topic(space, ranking):
    hits = space.search("pruning the hedges", "note", ranking=ranking)
    assert [id.split("-")[0] for id in get_ids(hits)] == ["garden"] * 10
    assert space.search("pruning the hedges", "shelf", 1, ranking=ranking)[0].id.startswith("garden")


@pytest.mark.parametrize("ranking", RANKINGS)
@pytest.mark.parametrize("kind", ["note", "shelf"])
def test_search_returns_the_highest_scores(space, kind, ranking):
    hits, scores = (
        space.search(QUERIES[-1], kind, 4, ranking=ranking),
        space.scores(QUERIES[-1], kind, ranking),
    )
    assert [hit.score for hit in hits] == pytest.approx(np.sort(scores)[::-1][:4], abs=1e-5)
    assert [hit.score for hit in hits] == pytest.approx(scores[space.rows(kind, get_ids(hits))], abs=1e-5)


def test_cosine_scores_equal_products_with_the_embedded_query(space):
    for query in QUERIES:
        expected = space.vectors("note") @ space.embed(query)[0]
        assert space.scores(query, "note", "cosine") == pytest.approx(expected, abs=1e-5)


def test_keyword_scores_equal_normalized_bm25(space):
    counts = [Counter(text.split()) for text in space.objects("note")["text"].to_pylist()]
    lengths = space.count_terms(space.objects("note")["text"].to_pylist()).matrix.sum(axis=1)
    expected, max_score = np.zeros(len(counts)), 0
    for word in "soil", "mulch":
        tf = np.array([word_counts[word] for word_counts in counts])
        idf = math.log(1 + (len(tf) - (tf > 0).sum() + 0.5) / ((tf > 0).sum() + 0.5))
        expected += idf * tf / (tf + 1.5 * (0.25 + 0.75 * lengths / lengths.mean()))
        max_score += idf
    assert space.scores("soil mulch", "note", "keyword") == pytest.approx(expected / max_score, abs=1e-6)


@pytest.mark.parametrize("ranking", RANKINGS)
def test_search_many_equals_single_searches(space, ranking):
    actual = space.search_many(QUERIES * 50, ranking=ranking)
    assert actual == [space.search(query, ranking=ranking) for query in QUERIES] * 50


@pytest.mark.parametrize("ranking", RANKINGS)
def test_scores_many_equals_single_scores(space, ranking):
    expected = [space.scores(query, "note", ranking) for query in QUERIES]
    actual = list(space.scores_many(QUERIES * 7, "note", ranking))
    np.testing.assert_allclose(actual, expected * 7, atol=1e-6)


@pytest.mark.parametrize("cache_bytes", [0, 2000, 10**9])
def test_postings_cache_size_changes_no_result(store, cache_bytes):
    expected = [open_space(store).search(query) for query in QUERIES]
    space = open_space(store, options=ReaderOptions(postings_cache_bytes=cache_bytes))
    assert [space.search(query) for query in QUERIES * 2] == expected * 2
    assert (
        sum(postings.size_bytes for postings in space._get_kind("note").inverted_index.cache.values())
        <= cache_bytes
    )


def test_embed_known_scales_down_for_unknown_words(space):
    texts = ["turbine valve", "turbine valve zebra zebra", "zebra", ""]
    rows = space.weighted(texts[1], unknown=True).toarray()[0]
    share = np.linalg.norm(rows[: len(space.terms)]) / np.linalg.norm(rows)
    assert 0 < share < 0.9
    expected = space.embed(texts) * [[1], [share], [0], [0]]
    assert space.embed_known(texts) == pytest.approx(expected, abs=1e-6)


def test_results_do_not_depend_on_shard_size(space, build_store, notes):
    single_shard_space = open_space(build_store(**notes_corpus.create_settings(notes)))
    assert (
        len(single_shard_space.manifest.kinds["note"].keywords)
        == 1
        < len(space.manifest.kinds["note"].keywords)
    )
    for query in QUERIES:
        assert single_shard_space.search(query, ranking="keyword") == space.search(query, ranking="keyword")
        assert single_shard_space.scores(query, "note") == pytest.approx(
            space.scores(query, "note"), abs=2e-3
        )


@pytest.mark.parametrize(
    ("query", "expected_id"),
    [
        ("zx-9931q", "code"),
        ("Okonkwo", "name"),
        ("quetzalcoatl", "lonely"),
        ("engine piston ZX-9931Q", "code"),
    ],
)
def test_out_of_vocabulary_word_is_retrieved(space, query, expected_id):
    assert space.unknown_words(query) == [query.split()[-1].lower()]
    hits = space.search(query, "note")
    assert (hits[0].id, hits.unknown_words) == (expected_id, [])


def test_empty_result_has_reason_and_unknown_words(space):
    hits = space.search("The zebras")
    assert (hits, hits.unknown_words, hits.reason) == ([], ["zebras"], "None of the query's words is known.")
    assert "only stop words" in space.search("of the").reason
    partial_hits = space.search("zebras bake")
    assert (len(partial_hits), partial_hits.unknown_words, partial_hits.reason) == (10, ["zebras"], None)


def test_zero_vector_object_is_retrieved_only_by_keywords(space):
    assert set(space.ids("note")) - set(get_ids(space.search("engine", "note", 1000))) == {"lonely"}
    assert "lonely" not in get_ids(space.similar("note", "code", top=1000))
    assert space.similar("note", "lonely") == []


def test_ties_are_ordered_by_id(space):
    for ranking in RANKINGS:
        twins = [
            id
            for id in get_ids(space.search("turbine gasket valve", top=300, ranking=ranking))
            if "twin" in id
        ]
        assert twins == ["twin-a", "twin-b", "twin-c", "twin-d"]
    assert get_ids(space.similar("note", "twin-b", top=2)) == ["twin-a", "twin-c"]


def spy_on_quantized_index(monkeypatch, method_name):
    """Return a mock that records the calls of a `QuantizedIndex` method, and forwards them."""
    method = getattr(QuantizedIndex, method_name)
    spy = create_autospec(method, side_effect=method)
    monkeypatch.setattr(QuantizedIndex, method_name, spy)
    return spy


def count_quantized_queries(upper_bounds_spy):
    """Count calls, except the constructor's warm-up call, whose query is zero."""
    return sum(call.args[1].any() for call in upper_bounds_spy.call_args_list)


@pytest.mark.parametrize("quantized", [False, True])
def test_similar_equals_the_published_tables(store, monkeypatch, quantized):
    upper_bounds_spy = spy_on_quantized_index(monkeypatch, "compute_upper_bounds")
    space = open_space(store, options=ReaderOptions(min_quantized_entries=0 if quantized else 10**9))
    for kind in "note", "shelf":
        table = [
            (row["source"], row["target"], row["score"]) for row in space.table(kind, "note").to_pylist()
        ]
        actual = [
            (id, hit.id, hit.score) for id in space.ids(kind) for hit in space.similar(kind, id, "note", 6)
        ]
        assert sorted(actual) == sorted(table)
    assert (count_quantized_queries(upper_bounds_spy) >= 240) if quantized else not upper_bounds_spy.called


def test_quantized_index_changes_no_result(space, store, monkeypatch):
    expected = space.search_many(QUERIES)
    quantized_space = open_space(store, options=ALWAYS_QUANTIZED).load()
    upper_bounds_spy = spy_on_quantized_index(monkeypatch, "compute_upper_bounds")
    assert [quantized_space.search(query) for query in QUERIES * 3] == expected * 3
    assert (
        count_quantized_queries(upper_bounds_spy) >= 6
    )  # three queries have a vector; the first round may scan float32


@pytest.mark.parametrize(("top", "where"), [(2, None), (9, None), (90, {"topic": "law"})])
def test_quantized_batch_is_exact_with_ties_and_filters(store, monkeypatch, top, where):
    space = open_space(store)
    expected = [space.nearest(vector, "note", top, where)[0] for vector in space.vectors("note")]
    search_spy = spy_on_quantized_index(monkeypatch, "search_top_k")
    assert (
        open_space(store, options=ALWAYS_QUANTIZED).nearest(space.vectors("note"), "note", top, where)
        == expected
    )
    assert search_spy.called


def test_quantized_upper_bounds_are_valid_and_tight():
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(3000, 300)) * rng.pareto(2, size=(3000, 300))).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows[7] = 0
    index = QuantizedIndex([rows[:1000], rows[1000:]])
    for query in rows[:20]:
        excess = index.compute_upper_bounds(query) - rows.astype(np.float64) @ query
        assert excess.min() > -1e-6
        assert excess.max() < 0.06


def test_nearest_accepts_unnormalized_vectors(space):
    hits, zero_vector_hits = space.nearest([7 * space.vector("note", "code"), np.zeros(12)], "note", 1)
    assert (get_ids(hits), zero_vector_hits) == (["code"], [])
    assert hits[0].score == pytest.approx(1)
    with pytest.raises(InputError, match="12 finite numbers"):
        space.nearest(np.full(12, np.nan), "note")


def test_filters_do_not_change_scores(space, notes):
    with open(notes, newline="") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    where = parse_where(["topic=law", "topic=other", "grade>=7", "grade<=11"])
    expected_ids = {id for id, row in rows.items() if row["topic"] == "law" and row["grade"] in ("7", "11")}
    unfiltered_hits = space.search("jury", "note", 1000)
    assert (
        space.search("jury", where=where) == [hit for hit in unfiltered_hits if hit.id in expected_ids][:10]
    )
    assert set(get_ids(space.similar("note", "law-7", top=1000, where=where))) == expected_ids - {"law-7"}
    assert space.mask("note", {"grade": 3}).sum() == 20
    assert "filter" in space.search("jury", where={"topic": "none"}).reason


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda space: space.search("jury", "notes"), NotFoundError, "Did you mean 'note'"),
        (lambda space: space.search("jury", where={"topik": "law"}), InputError, "Did you mean 'topic'"),
        (lambda space: space.search("jury", where={"grade": {"over": 1}}), InputError, "`min`, `max`"),
        (lambda space: space.search("jury", where={"grade": {"min": "x"}}), InputError, "holds numbers"),
        (lambda space: space.search("jury", ranking="cosin"), InputError, "Did you mean 'cosine'"),
        (lambda space: space.search("jury", top=0), InputError, "1 or more"),
        (lambda space: space.embed(["jury", None]), InputError, "NoneType at position 1"),
        (lambda space: space.similar("note", "Kitchen_101"), NotFoundError, "Did you mean 'kitchen-101'"),
        (lambda space: parse_where(["topic"]), InputError, "COLUMN=VALUE"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(space, call, error, message):
    with pytest.raises(error, match=message):
        call(space)


def test_explain_returns_words_snippet_and_citation(build_store, notes, tmp_path):
    padding = "Keep the soil damp and weed often. " * 8
    (tmp_path / "guide.md").write_text(f"# Winter\n\n{padding}Cover the rhubarb with mulch and compost.")
    sources = [{"kind": "note", "path": notes}, {"kind": "passage", "path": str(tmp_path)}]
    space = open_space(build_store(sources=sources, dimensions=4))
    query = "mulching rhubarb turbine"
    [hit] = space.explain(space.search(query, "passage"), query)
    assert hit.matched == ["mulching", "rhubarb"]
    assert set(hit.related) == {"soil", "weed", "compost"}
    assert hit.snippet.startswith("… ")
    assert "rhubarb with mulch" in hit.snippet
    assert hit.source == "guide, Winter"


def test_background_text_is_not_indexed(build_store, notes, tmp_path):
    (tmp_path / "secret.csv").write_text("id,text\n1,engine swordfish\n2,swordfish piston\n")
    secret = {"kind": "reading", "path": str(tmp_path / "secret.csv"), "background": True}
    store = build_store(sources=[{"kind": "note", "path": notes}, secret], dimensions=4)
    space = open_space(store)
    assert space.search("swordfish", ranking="keyword") == []
    assert space.search("swordfish")[0].id.split("-")[0] in ("engine", "twin")
    assert sum("keywords/" in file.path for file in Store(store).get_version().manifest.list_files()) == 1
