"""The `lsa study` command group."""

import logging
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import click

from lsa_pipeline.apps.pictures import save
from lsa_pipeline.apps.studies import duty_study, exam_study, people_study
from lsa_pipeline.cli.options import combine_options, seed_option
from lsa_pipeline.cli.output import Output, add_output_options, print_note, version_option
from lsa_pipeline.reporting.output_files import translate_write_errors
from lsa_pipeline.space import open_space

_by_option = click.option("--by", metavar="COLUMN", help="The kept column that gives the occupation.")
_pairs_option = click.option("--pairs", default=3000, show_default=True, help="Half within, half between.")
_CONTRAST_COLUMNS = ["within_pairs", "between_pairs", "within", "between", "superiority", "p"]
_common_options = combine_options(
    click.argument("store"),
    click.argument("kind", required=False),
    click.option(
        "--pictures", type=click.Path(file_okay=False, path_type=Path), help="A directory to draw in."
    ),
    seed_option,
    version_option,
    add_output_options,
)


def _save_figures(result: Any, directory: Path | None) -> None:
    if directory:
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
        for name, figure in result.plot_figures().items():
            save(figure, directory / f"{name}.png")
            print_note(f"Wrote {directory / name}.png.")


def _write_dataclass_rows(output: Output, rows: list[Any], result: object) -> None:
    output.write_table([field.name for field in fields(rows[0])], map(astuple, rows), result)


@click.group()
def study() -> None:
    """Rerun the studies that first validated the method."""


@study.command()
@_common_options
@click.option("--items", default=100, show_default=True, help="How many of each test.")
@click.option(
    "--folds", default=10, show_default=True, help="Temporary builds that leave items out; 0 for none."
)
@click.option("--digits", is_flag=True, help="Replace every word by a number first.")
def exams(store: str, version: str | None, pictures: Path | None, output: Output, **settings: Any) -> None:
    """Compare exam items with their own test and with others."""

    logging.getLogger("lsa_pipeline").setLevel(logging.ERROR)  # silence the temporary builds
    result = exam_study(open_space(store, version), **settings)
    _write_dataclass_rows(output, result.tests, result)
    print_note(
        f"Own test higher for {result.higher} of {len(result.tests)}, significantly for {result.significant}."
    )
    if result.placed:
        shares = ", ".join(f"{name} {share:.3f}" for name, share in result.placed.items())
        print_note(
            f"Left-out items placed in their own test: {shares}; by chance {1 / len(result.tests):.3f}."
        )
    if result.too_small:
        print_note(f"Left out {len(result.too_small):,} tests with too few items of their own.")
    _save_figures(result, pictures)


@study.command()
@_common_options
@_by_option
@_pairs_option
def people(store: str, version: str | None, pictures: Path | None, output: Output, **settings: Any) -> None:
    """Compare people within and between occupations."""

    result = people_study(open_space(store, version), **settings)
    row = [result.people, result.occupations, *(getattr(result.contrast, name) for name in _CONTRAST_COLUMNS)]
    output.write_table(["people", "occupations", *_CONTRAST_COLUMNS], [row], result)
    _save_figures(result, pictures)


@study.command()
@_common_options
@_by_option
@click.option("--name", metavar="COLUMN", help="The kept column that names a duty.")
@_pairs_option
def duties(store: str, version: str | None, pictures: Path | None, output: Output, **settings: Any) -> None:
    """Compare duty lists within and between occupations."""

    result = duty_study(open_space(store, version), **settings)
    contrasts = {"occupation": result.by_occupation} | ({"name": result.by_name} if result.by_name else {})
    if result.duties:
        _write_dataclass_rows(output, result.duties, result)
        for same, value in contrasts.items():
            print_note(
                f"Same {same}: cosine {value.within:.3f} against {value.between:.3f}, p = {value.p:.3f}."
            )
    else:
        output.write_table(
            _CONTRAST_COLUMNS, [[getattr(result.by_occupation, name) for name in _CONTRAST_COLUMNS]], result
        )
    _save_figures(result, pictures)
