"""The `retrieval` and `related` tests: rankings against relevance judgments."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array, issparse

from lsa_pipeline.apps.evaluation.base import (
    EXAMPLE_SEPARATOR,
    EvaluationTest,
    Metrics,
    read_cases,
    report_unknown_texts,
)
from lsa_pipeline.apps.evaluation.baselines import Baselines, build_object_baselines
from lsa_pipeline.config import Evaluation
from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.space import Space

_RECALL_LEVELS = np.arange(1, 10) / 10
_MAX_BLOCK_SCORES = 4_000_000
_TIE_TOLERANCE = 1e-6  # relative; BLAS rounds the products of equal rows differently


def compute_ranking_metrics(ranks: np.ndarray, relevant_count: int) -> dict[str, float]:
    """Return one query's metrics, from the ascending 1-based `ranks` of its retrieved relevant objects."""
    hit_counts = np.arange(1, len(ranks) + 1)
    precisions, recalls = hit_counts / ranks, hit_counts / relevant_count
    interpolated = (precisions * (recalls >= _RECALL_LEVELS[:, None] - 1e-9)).max(axis=1, initial=0)
    return {
        "MAP": precisions.sum() / relevant_count,
        "P@10": np.count_nonzero(ranks <= 10) / 10,
        "MRR": precisions[:1].sum(),
        "9-point precision": float(interpolated.mean()),
    }


class _RankingTest(EvaluationTest):
    """Ranks all objects for each query. An object with a score of exactly 0 counts as not retrieved."""

    sweep_method = "cosine"
    primary_metric = "MAP"

    def __init__(self, settings: Evaluation, judgments: Iterable[tuple[str, str]]) -> None:
        self.settings = settings
        self.relevant_ids: dict[str, set[str]] = {}
        for query, id in judgments:
            self.relevant_ids.setdefault(query, set()).add(id)
        self.case_count = len(self.relevant_ids)
        if not self.case_count:
            raise InputError(f"{settings.path} judges no object as relevant.")

    @abstractmethod
    def _build_baselines(self, space: Space) -> Baselines: ...

    def compute_baseline_metrics(self, space: Space) -> dict[str, Metrics]:
        return {
            name: self._summarize_scores(space, _multiply_in_blocks(queries, documents.T.tocsr()))
            for name, (queries, documents) in self._build_baselines(space).items()
        }

    def check_coverage(self, space: Space) -> list[str]:
        return self._report_missing_ids(
            space, self._get_target_kind(space), set().union(*self.relevant_ids.values())
        )

    def _get_source_kind(self, space: Space) -> str:
        kind = self.settings.kind or (space.kinds[0] if len(space.kinds) == 1 else "")
        if kind not in space.kinds:
            problem = f"There is no kind {kind!r}." if kind else "The space has several kinds; set `kind`."
            raise InputError(f"{problem} {suggest_name(kind, space.kinds)}")
        return kind

    def _get_target_kind(self, space: Space) -> str:
        return self.settings.to or self._get_source_kind(space)

    def _report_missing_ids(self, space: Space, kind: str, ids: set[str]) -> list[str]:
        missing_ids = ids.difference(space.ids(kind))
        if missing_ids == ids:
            raise InputError(
                f"{self.settings.path}: no {kind} has any of its ids{EXAMPLE_SEPARATOR}{min(ids)!r}."
            )
        # No id is quoted: ids may identify people, and a gate's notices are published.
        notice = f"{len(missing_ids):,} of {len(ids):,} judged ids are not among the {kind} objects"
        return [notice] if missing_ids else []

    def _summarize_scores(self, space: Space, score_rows: Iterable[np.ndarray]) -> Metrics:
        """Return the mean metrics, from each query's scores of all objects."""
        ids = space.ids(self._get_target_kind(space))
        rows, id_ranks = (
            {id: row for row, id in enumerate(ids)},
            np.argsort(np.argsort(np.array(ids, object))),
        )
        query_metrics = []
        for relevant_ids, scores in zip(self.relevant_ids.values(), score_rows, strict=True):
            ranks = _compute_ranks(scores, [rows[id] for id in relevant_ids if id in rows], id_ranks)
            query_metrics.append(compute_ranking_metrics(ranks, len(relevant_ids)))
        names = dict.fromkeys([self.primary_metric, *query_metrics[0]])
        return {name: float(np.mean([metrics[name] for metrics in query_metrics])) for name in names}


def _multiply_in_blocks(left: np.ndarray | csr_array, right: np.ndarray | csr_array) -> Iterator[np.ndarray]:
    """Yield the dense rows of `left @ right`, in bounded memory."""
    block_rows = max(1, _MAX_BLOCK_SCORES // right.shape[1])
    for start in range(0, left.shape[0], block_rows):
        block = left[start : start + block_rows] @ right
        yield from block.toarray() if issparse(block) else block


def _compute_ranks(scores: np.ndarray, rows: Sequence[int], id_ranks: np.ndarray) -> np.ndarray:
    """Return the ascending ranks of the `rows` with a nonzero score. Ties are ordered by id, as in search."""
    ranks = []
    for row in rows:
        if score := scores[row]:
            tolerance = _TIE_TOLERANCE * abs(score)
            (candidates,) = ((scores >= score - tolerance) & (scores != 0)).nonzero()
            precedes = (scores[candidates] > score + tolerance) | (id_ranks[candidates] <= id_ranks[row])
            ranks.append(np.count_nonzero(precedes))
    return np.sort(ranks)


class RetrievalTest(_RankingTest):
    """Text queries with relevant objects."""

    def __init__(self, settings: Evaluation) -> None:
        cases = read_cases(settings, ["query", "id"], ["relevance"])
        judgments = zip(
            cases["query"], cases["id"], cases.get("relevance", [1] * len(cases["id"])), strict=True
        )
        super().__init__(settings, ((query, id) for query, id, relevance in judgments if relevance > 0))
        self.texts = list(self.relevant_ids)
        if settings.queries:
            query_file = Evaluation(test="retrieval", path=settings.queries, encoding=settings.encoding)
            queries = read_cases(query_file, ["id", "text"])
            texts_by_id: dict[str, str] = {}
            for id, text in zip(queries["id"], queries["text"], strict=True):
                if texts_by_id.setdefault(id, text) != text:
                    raise InputError(f"{settings.queries} has two different texts for the query {id!r}.")
            if missing_ids := [id for id in self.relevant_ids if id not in texts_by_id]:
                raise InputError(f"{settings.queries} has no query {missing_ids[0]!r}, which is judged.")
            self.texts = [texts_by_id[id] for id in self.relevant_ids]
        elif all(text.isdigit() for text in self.texts):
            raise InputError(
                f"{settings.path}: the queries are numbers. Set `queries` to the file of their texts."
            )

    def compute_metrics(self, space: Space, method: str) -> Metrics:
        kind = self._get_target_kind(space)
        if method == "cosine":
            return self._summarize_scores(
                space, _multiply_in_blocks(space.embed(self.texts), space.vectors(kind).T)
            )
        return self._summarize_scores(space, space.scores_many(self.texts, kind))

    def check_coverage(self, space: Space) -> list[str]:
        return super().check_coverage(space) + report_unknown_texts(space, self.texts, "queries")

    def _build_baselines(self, space: Space) -> Baselines:
        return build_object_baselines(space, self.texts, self._get_target_kind(space))


class RelatedObjectsTest(_RankingTest):
    """Objects with known related objects, of the same kind or of another."""

    primary_metric = "P@10"

    def __init__(self, settings: Evaluation) -> None:
        cases = read_cases(settings, ["id", "related"])
        is_same_kind = settings.to in (None, settings.kind)
        pairs = zip(cases["id"], cases["related"], strict=True)
        super().__init__(
            settings, ((id, related) for id, related in pairs if not is_same_kind or id != related)
        )

    def list_methods(self, space: Space) -> tuple[str, ...]:
        return ("default", "cosine") if space.encoder else ("cosine",)

    def compute_metrics(self, space: Space, method: str) -> Metrics:
        kind, rows, target = (
            self._get_source_kind(space),
            self._find_query_rows(space),
            self._get_target_kind(space),
        )
        if method == "cosine":
            scores = _multiply_in_blocks(space.vectors(kind)[rows], space.vectors(target).T)
        else:
            scores = space.similarities(kind, np.array(space.ids(kind), object)[rows], target)
        return self._summarize_scores(space, scores)

    def check_coverage(self, space: Space) -> list[str]:
        notices = self._report_missing_ids(space, self._get_source_kind(space), set(self.relevant_ids))
        return notices + super().check_coverage(space)

    def _find_query_rows(self, space: Space) -> np.ndarray:
        """Return the row of each query object, or -1 if `space` lacks it."""
        rows = {id: row for row, id in enumerate(space.ids(self._get_source_kind(space)))}
        return np.array([rows.get(id, -1) for id in self.relevant_ids])

    def _build_baselines(self, space: Space) -> Baselines:
        queries = self._get_source_kind(space), self._find_query_rows(space)
        return build_object_baselines(space, queries, self._get_target_kind(space))

    def _summarize_scores(self, space: Space, score_rows: Iterable[np.ndarray]) -> Metrics:
        return super()._summarize_scores(space, self._mask_scores(space, score_rows))

    def _mask_scores(self, space: Space, score_rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Zero each query object's score for itself, and all scores of a missing query object."""
        is_same_kind = self._get_source_kind(space) == self._get_target_kind(space)
        for query_row, scores in zip(self._find_query_rows(space), score_rows, strict=True):
            if is_same_kind:
                scores[query_row] = 0
            yield scores * (query_row >= 0)
