"""The `lsa synthesize` command."""

import click

from lsa_pipeline.apps import synthetic
from lsa_pipeline.cli.options import seed_option
from lsa_pipeline.cli.output import json_option, print_result


@click.command()
@click.argument("onet", type=click.Path(exists=True, file_okay=False))
@click.argument("directory", type=click.Path())
@click.option("--people", "count", type=int, default=9000, show_default=True)
@seed_option
@click.option("--manuals", metavar="PATH", help="Documents to add as passages and manuals.")
@click.option("--background", metavar="PATH", help="General reading to add as background.")
@json_option
def synthesize(
    onet: str,
    directory: str,
    count: int,
    seed: int,
    manuals: str | None,
    background: str | None,
    as_json: bool,
) -> None:
    """Make up 9,000 people from O*NET, to try things at scale.

    ONET is the unpacked database in Excel format. DIRECTORY gets the people, duty lists and a configuration.
    """

    dataset = synthetic.generate_dataset(
        onet, directory, person_count=count, seed=seed, manuals=manuals, background=background
    )
    print_result(
        dataset,
        f"Wrote {dataset.tasks:,} tasks, {dataset.occupations:,} occupations, {dataset.duties:,} duty lists "
        f"and {dataset.people:,} synthetic people. Next: lsa build {dataset.config}",
        as_json,
    )
