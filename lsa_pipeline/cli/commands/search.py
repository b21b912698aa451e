"""The `lsa search` command."""

from typing import Any

import click

from lsa_pipeline import sources
from lsa_pipeline.cli.options import file_options, format_examples, top_option, where_option
from lsa_pipeline.cli.output import Output, add_output_options, print_note, sanitize_line, version_option
from lsa_pipeline.reporting import result_tables
from lsa_pipeline.space import Evidence, Ranking, open_space, parse_where


@click.command(
    epilog=format_examples(
        'lsa search spaces/example "repair a hydraulic leak" --kind task',
        "lsa search spaces/example --queries examples/roles.csv --text description",
    )
)
@click.argument("store")
@click.argument("text", required=False)
@click.option("--kind", "kinds", multiple=True, help="A kind to look in; by default all. May be repeated.")
@top_option
@where_option
@click.option(
    "--ranking", type=click.Choice(["blended", "cosine", "keyword"]), default="blended", show_default=True
)
@click.option("--queries", metavar="FILE", help="A table of queries to answer, in place of TEXT.")
@click.option("--text", "column", default="text", show_default=True, help="The column of --queries to read.")
@file_options
@version_option
@add_output_options
def search(
    store: str,
    text: str | None,
    kinds: tuple[str, ...],
    top: int,
    where: tuple[str, ...],
    ranking: Ranking,
    queries: str | None,
    column: str,
    version: str | None,
    output: Output,
    **settings: Any,
) -> None:
    """Find objects by free text."""

    if (text is None) == (queries is None):
        raise click.UsageError("Give either TEXT or --queries FILE.")
    texts = (
        sources.read_columns(queries, [column], **settings)[column].to_pylist() if queries else [text or ""]
    )
    space = open_space(store, version)
    results = space.search_many(texts, kinds, top, parse_where(where), ranking)
    answers: list[dict[str, Any]] = []
    for number, (query, hits) in enumerate(zip(texts, results, strict=True), 1):
        notes = [f"Unknown words: {', '.join(hits.unknown_words)}." * bool(hits.unknown_words), hits.reason]
        if any(notes):
            print_note(" ".join([f"Query {number}:" * bool(queries), *filter(None, notes)]))
        explanations = space.explain(hits, query)
        answers.append(
            {"text": query, "hits": explanations, "unknown_words": hits.unknown_words, "reason": hits.reason}
        )
    if queries:
        rows = [
            [answer["text"], *row]
            for answer in answers
            for row in result_tables.tabulate_hits(answer["hits"]).rows
        ]
        output.write_table(["query", *result_tables.tabulate_hits([]).header], rows, answers)
    elif output.is_terminal:
        _print_hits(answers[0]["hits"])
    else:
        output.write_table(*result_tables.tabulate_hits(answers[0]["hits"]), answers[0]["hits"])


def _print_hits(hits: list[Evidence]) -> None:
    for hit in hits:
        words = {"matched": hit.matched, "related": hit.related}
        reasons = "; ".join(f"{label}: {', '.join(value)}" for label, value in words.items() if value)
        click.echo(
            f"{hit.score:.3f}  {sanitize_line(hit.source, 200)}"
            + (f"  ({sanitize_line(reasons)})" if reasons else "")
        )
        if hit.snippet:
            click.echo(f"       {sanitize_line(hit.snippet, 320)}")
