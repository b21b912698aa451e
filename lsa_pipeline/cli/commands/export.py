"""The `lsa export` command."""

import click

from lsa_pipeline.apps.export import export as export_vectors
from lsa_pipeline.cli.options import format_examples
from lsa_pipeline.cli.output import json_option, print_result, version_option
from lsa_pipeline.space import open_space
from lsa_pipeline.utils.arrow import disable_pandas_integration


@click.command(epilog=format_examples("lsa export spaces/example tasks.parquet --format parquet --kind task"))
@click.argument("store")
@click.argument("path")
@click.option("--format", required=True, type=click.Choice(["word2vec", "numpy", "parquet", "projector"]))
@click.option("--kind", help="Export this kind's objects, and not the words.")
@click.option("--aligned", is_flag=True, help="Write vectors that are comparable across versions.")
@version_option
@json_option
def export(
    store: str, path: str, format: str, kind: str | None, aligned: bool, version: str | None, as_json: bool
) -> None:
    """Write the vectors of words or objects for other tools."""

    disable_pandas_integration()
    result = export_vectors(open_space(store, version), path, format, kind, aligned=aligned)
    zero_vector_note = f" Left out {result.left_out:,} with a zero vector." * bool(result.left_out)
    message = f"Wrote {result.rows:,} vectors of version {result.version} to {' and '.join(result.files)}."
    print_result(result, message + zero_vector_note, as_json)
