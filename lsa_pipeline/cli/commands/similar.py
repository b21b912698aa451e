"""The `lsa similar` command."""

import click

from lsa_pipeline.cli.options import format_examples, top_option, where_option
from lsa_pipeline.cli.output import Output, add_output_options, print_note, version_option
from lsa_pipeline.space import SimilarityMetric, open_space, parse_where


@click.command(epilog=format_examples("lsa similar spaces/example person P001 --to occupation"))
@click.argument("store")
@click.argument("kind")
@click.argument("id")
@click.option("--to", metavar="KIND", help="The kind to look in; by default the object's own.")
@top_option
@where_option
@click.option(
    "--ranking",
    type=click.Choice(["cosine", "blended"]),
    default="cosine",
    show_default=True,
    help="Blended takes in the space's encoder, if it has one.",
)
@version_option
@add_output_options
def similar(
    store: str,
    kind: str,
    id: str,
    to: str | None,
    top: int,
    where: tuple[str, ...],
    ranking: SimilarityMetric,
    version: str | None,
    output: Output,
) -> None:
    """List the objects nearest to one object."""

    space = open_space(store, version)
    hits = space.similar(kind, id, to, top, parse_where(where), ranking)
    if not hits:
        cause = "nothing passes the filter" if where else "nothing else has"
        print_note(f"{kind} {id!r} has no neighbours: it has no known term, or {cause}.")
    explanations = [] if output.as_json and not output.file else space.explain(hits)
    output.write_table(
        ["score", to or kind, "snippet"], ([hit.score, hit.id, hit.snippet] for hit in explanations), hits
    )
