"""The routes under /api.

A route's docstring is its OpenAPI description, and its `name` determines its operationId.
"""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space, parse_where
from lsa_pipeline.web.api import schemas
from lsa_pipeline.web.request_limits import MAX_EXPLAINED_HITS, MAX_HITS, validate_encoder_input
from lsa_pipeline.web.responses import build_json_response

router = APIRouter(prefix="/api")

_ENCODER_LIMIT_HINT = "Send fewer texts per request, or use the `cosine` or `keyword` ranking."


async def resolve_space(
    request: Request,
    version: Annotated[str | None, Query(max_length=64, description="A number or tag to pin.")] = None,
) -> Space:
    """Return the space that serves the whole request: that of `version`, or else the current one."""
    if version is not None:
        request.state.space = await run_in_threadpool(request.app.state.spaces.open_version, version)
    return request.app.state.spaces.require_servable(request.state.space)


RequestSpace = Annotated[Space, Depends(resolve_space)]
VersionOnly = Annotated[schemas.VersionQuery, Query()]  # rejects every other query parameter
VectorOptions = Annotated[schemas.VectorQuery, Query()]


@router.get("/search", response_model=schemas.SearchResponse)
def search(space: RequestSpace, query: Annotated[schemas.SearchQuery, Query()]) -> Response:
    """Return the highest-ranked objects for a text."""
    return build_json_response(_search_texts(space, [query.text], query)[0])


@router.post("/search", response_model=schemas.BatchSearchResponse)
def search_many(space: RequestSpace, body: schemas.BatchSearchRequest, _: VersionOnly) -> Response:
    """Return the highest-ranked objects for each of several texts."""
    max_hits = MAX_EXPLAINED_HITS if body.explain else MAX_HITS
    if (hit_count := len(body.texts) * body.top) > max_hits:
        raise InputError(
            f"Expected len(texts) * top to be at most {max_hits:,} with explain={body.explain}, "
            f"found {hit_count:,}."
        )
    if body.ranking == "blended":
        validate_encoder_input(space, body.texts, _ENCODER_LIMIT_HINT)
    results = _search_texts(space, body.texts, body)
    return build_json_response(schemas.BatchSearchResponse(space.version, results))


@router.get("/similar", name="similar", response_model=schemas.HitsResponse)
def find_similar(space: RequestSpace, query: Annotated[schemas.SimilarQuery, Query()]) -> Response:
    """Return the nearest neighbors of an object."""
    hits = space.similar(query.kind, query.id, query.to, query.top, parse_where(query.where), query.ranking)
    return build_json_response(
        schemas.HitsResponse(space.version, space.explain(hits) if query.explain else hits)
    )


@router.post("/embed", name="embed", response_model=schemas.EmbedResponse)
def embed_texts(space: RequestSpace, body: schemas.EmbedRequest, query: VectorOptions) -> Response:
    """Return a unit vector for each text.

    A text with no known term gets a zero vector, and its index is listed in `without_direction`.
    """
    aligned = body.aligned or query.aligned
    vectors = space.embed(body.texts, aligned=aligned)
    zero_vector_rows = np.flatnonzero(~vectors.any(axis=1)).tolist()
    return build_json_response(
        schemas.EmbedResponse(
            space.version,
            space.basis_id,
            vectors.tolist(),
            zero_vector_rows,
            space.manifest.frame_id,
            aligned,
        )
    )


@router.post("/compare", name="compare", response_model=schemas.CompareResponse)
def compare_texts(space: RequestSpace, body: schemas.CompareRequest, _: VersionOnly) -> Response:
    """Return a score matrix with a row for each of `texts` and a column for each of `others`."""
    if body.score == "blended":
        validate_encoder_input(space, body.texts + body.others, _ENCODER_LIMIT_HINT)
    scores = space.compare(body.texts, body.others, body.score)
    return build_json_response(schemas.CompareResponse(space.version, scores.tolist()))


@router.get("/objects/{kind}", name="objects", response_model=schemas.ObjectListResponse)
def list_objects(space: RequestSpace, kind: str, query: Annotated[schemas.PageQuery, Query()]) -> Response:
    """Return one page of the objects of a kind."""
    rows = np.flatnonzero(space.mask(kind, parse_where(query.where)))
    records = space.records(kind, rows[query.offset : query.offset + query.limit].tolist())
    return build_json_response(schemas.ObjectListResponse(space.version, len(rows), records))


@router.get("/objects/{kind}/{id:path}", name="one_object", response_model=schemas.ObjectResponse)
def get_object(space: RequestSpace, kind: str, id: str, query: VectorOptions) -> Response:
    """Return an object's text, kept columns, vector and parts."""
    record, vector = space.record(kind, id), space.vector(kind, id, aligned=query.aligned).tolist()
    parts = space.parts(kind, id).to_pylist() if space.schema[kind] else []
    return build_json_response(
        schemas.ObjectResponse(
            space.version, record, vector, parts, space.basis_id, space.manifest.frame_id, query.aligned
        )
    )


@router.get("/versions", name="versions", response_model=schemas.VersionsResponse)
def list_versions(space: RequestSpace, request: Request, _: VersionOnly) -> Response:
    """Return a summary of this version, and the versions that can be pinned."""
    return build_json_response(
        schemas.VersionsResponse(
            version=space.version,
            kinds=space.schema.object_counts,
            dimensions=len(space.singular_values),
            basis=space.basis_id,
            versions=request.app.state.spaces.list_versions(),
            frame=space.manifest.frame_id,
        )
    )


def _search_texts(
    space: Space, texts: list[str], options: schemas.SearchQuery | schemas.BatchSearchRequest
) -> list[schemas.SearchResponse]:
    results = space.search_many(texts, options.kind, options.top, parse_where(options.where), options.ranking)
    return [
        schemas.SearchResponse(
            space.version,
            space.explain(hits, text) if options.explain else list(hits),
            hits.unknown_words,
            hits.reason,
        )
        for text, hits in zip(texts, results, strict=True)
    ]
