"""Autocomplete suggestions for object ids and column values."""

from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import Query, Response
from pydantic import Field

from lsa_pipeline.web.pages.forms import FormModel
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.pages.space_context import SpaceContext
from lsa_pipeline.web.responses import build_json_response

_MAX_SUGGESTIONS, _MAX_LABEL_LENGTH, _MAX_QUERY_WORDS = 20, 200, 10

router = create_page_router()


class SuggestionForm(FormModel):
    text: str = Field("", max_length=500)
    kind: str = ""
    column: str | None = None


@router.get("/suggestions", dependencies=[declare_page("error", "Suggestions")])
def list_suggestions(context: PageContext, form: Annotated[SuggestionForm, Query()]) -> Response:
    """Return the values of `column`, or else the objects of `kind`, that contain every word of `text`."""
    list_options, name = (_list_column_values, form.column) if form.column else (_list_objects, form.kind)
    options = context.space_context.compute_cached(list_options, name)
    for word in form.text.split()[:_MAX_QUERY_WORDS]:
        masks = [pc.match_substring(column, word, ignore_case=True) for column in options.columns]
        options = options.filter(pc.or_(*masks))
    return build_json_response(options.slice(0, _MAX_SUGGESTIONS).to_pylist())


def _list_objects(space_context: SpaceContext, kind: str) -> pa.Table:
    """Return a table with each object's id as `value`, and a summary of it as `label`."""
    objects = space_context.space.objects(kind)
    prefixes = pc.utf8_slice_codeunits(_to_strings(objects["text"]), 0, _MAX_LABEL_LENGTH)
    records = objects.drop_columns("text").append_column("text", prefixes)
    records, labels = records.take(space_context.get_sorted_rows(kind)), []
    for record in records.to_pylist():
        attributes = (
            space_context.list_attributes(kind, record) if kind in space_context.composed_kinds else []
        )
        segments = [
            record.get(space_context.label_columns[kind]),
            record["text"],
            *map(": ".join, attributes),
        ]
        labels.append(" · ".join(map(str, filter(None, segments)))[:_MAX_LABEL_LENGTH])
    return pa.table({"value": _to_strings(records["id"]), "label": labels})


def _list_column_values(space_context: SpaceContext, column: str) -> pa.Table:
    """Return a table with each distinct `value` of a column, and the `label` of the object it references."""
    kinds = [kind for kind, columns in space_context.columns.items() if column in columns]
    chunks = [
        chunk for kind in kinds for chunk in _to_strings(space_context.space.objects(kind)[column]).chunks
    ]
    values = pa.chunked_array(chunks, pa.string()).unique().sort()
    values = values.filter(pc.not_equal(values, ""))
    labels_by_id = space_context.get_referenced_labels(column)
    labels = [labels_by_id.get(value, "") for value in values.to_pylist()]
    return pa.table({"value": values, "label": pa.array(labels, pa.string())})


def _to_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()).fill_null("")
