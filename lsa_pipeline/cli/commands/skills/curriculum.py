"""Commands that sum up a curriculum's skills, and compare them with what work asks for."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

import click

from lsa_pipeline.apps import pictures
from lsa_pipeline.apps.skills import occupations
from lsa_pipeline.apps.skills.curriculum import gap, profile, recommend, skills_by_id
from lsa_pipeline.apps.skills.texts import read_document_texts, read_texts
from lsa_pipeline.cli.extractor_options import add_extractor_options
from lsa_pipeline.cli.options import Command, file_options, format_examples, pop_file_settings, top_option
from lsa_pipeline.cli.output import Output, add_output_options, print_names, print_note, version_option
from lsa_pipeline.errors import InputError, MissingColumnError
from lsa_pipeline.space import open_space

_EXAMPLE = "examples/skills/courses.csv --text description --id title --taxonomy examples/skills/taxonomy.csv"
_VACANCIES = "--vacancies examples/skills/vacancies.csv"
_MAX_TERMINAL_ROWS = 30


def _validate_image_option(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name:
        pictures.validate_image_path(name)
    return name


_cloud_option = click.option(
    "--cloud", metavar="FILE", callback=_validate_image_option, help="Draw a word cloud (.png, .svg or .pdf)."
)
_rows_option = click.option(
    "--top",
    type=click.IntRange(1),
    help=f"How many to list; by default all, or {_MAX_TERMINAL_ROWS} on a screen.",
)


def _add_course_options(command: Command) -> Command:
    """Add COURSES and its file options. The command receives the texts as `courses`, and `read_settings`."""

    @click.argument("courses")
    @click.option(
        "--text", multiple=True, metavar="COLUMN", help="The descriptions' column. May be repeated."
    )
    @click.option("--id", metavar="COLUMN", help="Names the courses. Rows with the same name are one course.")
    @file_options
    @wraps(command)
    def with_courses(*, courses: str, text: Sequence[str], id: str | None, **arguments: Any) -> None:

        read_settings = {"text": text, "id": id, **pop_file_settings(arguments)}
        command(courses=read_texts(courses, **read_settings), read_settings=read_settings, **arguments)

    return with_courses


def _read_vacancies(
    path: str, text: Sequence[str], id: str | None, read_settings: dict[str, Any]
) -> list[Any]:
    """Read vacancies as a table, or as documents if no column is named. A .txt file may be either."""

    encoding = read_settings["encoding"]
    try:
        return read_texts(path, text or read_settings["text"], id=id, encoding=encoding)
    except InputError as error:
        if text or id:
            raise
        try:
            documents = read_document_texts(path, encoding)
        except MissingColumnError:
            raise InputError(f"{error} The vacancies' column is named by --vacancy-text.") from None
    print_note(f"Read {path} as documents, each one vacancy: {len(documents):,} in all.")
    return documents


def _add_demand_options(command: Command) -> Command:
    """Add the sources of required skills. The command receives `demand`: extractor -> required skills."""

    @click.option("--vacancies", metavar="FILE", help="Compare with the skills that these ask for.")
    @click.option("--vacancy-text", multiple=True, metavar="COLUMN", help="If not the same as --text.")
    @click.option("--vacancy-id", metavar="COLUMN", help="Rows with the same name are one vacancy.")
    @click.option(
        "--occupation",
        nargs=2,
        metavar="FILE NAME",
        help="Or with an occupation in ESCO's relations, an O*NET table or your own.",
    )
    @click.option("--essential", is_flag=True, help="Leave out the occupation's optional skills.")
    @click.option("--like", nargs=3, metavar="STORE KIND ID", help="Or with an object of a published space.")
    @version_option
    @wraps(command)
    def with_demand(
        *,
        vacancies: str | None,
        vacancy_text: Sequence[str],
        vacancy_id: str | None,
        occupation: tuple[str, str] | None,
        essential: bool,
        like: tuple[str, str, str] | None,
        version: str | None,
        **arguments: Any,
    ) -> None:

        if sum(map(bool, (vacancies, occupation, like))) != 1:
            raise click.UsageError("Give one of --vacancies, --occupation and --like.")
        if (
            ((vacancy_text or vacancy_id) and not vacancies)
            or (essential and not occupation)
            or (version and not like)
        ):
            raise click.UsageError(
                "--vacancy-text and --vacancy-id go with --vacancies, --essential with --occupation, "
                "and --version with --like."
            )
        read_settings = arguments["read_settings"]
        if vacancies:
            texts = _read_vacancies(vacancies, vacancy_text, vacancy_id, read_settings)
        elif occupation:
            requirements = occupations.read_occupation(
                *occupation, essential=essential, encoding=read_settings["encoding"]
            )
        elif like:
            requirements = occupations.published_occupation(open_space(like[0], version), *like[1:])

        def compute_demand(extractor: Any) -> Any:
            if vacancies:
                return profile(skills_by_id(extractor, texts))
            return occupations.required_skills(extractor, requirements)

        command(demand=compute_demand, **arguments)

    return with_demand


@click.command(epilog=format_examples(f"lsa skills curriculum {_EXAMPLE} --encoder none"))
@_add_course_options
@click.option("--by-course", is_flag=True, help="A row for each course, and not for each skill.")
@_rows_option
@_cloud_option
@add_output_options
@add_extractor_options
def curriculum(
    courses: Any,
    by_course: bool,
    top: int | None,
    cloud: str | None,
    extractor: Any,
    output: Output,
    **_: Any,
) -> None:
    """Sum up the skills that a set of courses teaches."""

    course_skills = skills_by_id(extractor, courses)
    shares = profile(course_skills)
    print_note(f"{len(course_skills):,} courses teach {len(shares):,} skills.")
    empty_course_ids = [id for id, skills in course_skills.items() if not skills]
    print_names(f"No skill found in {len(empty_course_ids):,}", empty_course_ids)
    _draw_word_cloud(cloud, shares, f"Skills of {len(course_skills):,} courses")
    if by_course:
        unique_skill_ids = {skill.id for skill in shares if len(skill.sources) == 1}
        course_items = _limit_rows(list(course_skills.items()), top, output)
        rows = (
            [
                id,
                len(skills),
                sum(skill.id in unique_skill_ids for skill in skills),
                [skill.label for skill in skills],
            ]
            for id, skills in course_items
        )
        result = [{"id": id, "skills": skills} for id, skills in course_items]
        return output.write_table(["course", "count", "only_here", "skills"], rows, result)
    top_shares = _limit_rows(shares, top, output)
    rows = ([skill.label, skill.type, len(skill.sources), skill.share, skill.sources] for skill in top_shares)
    output.write_table(["skill", "type", "count", "share", "courses"], rows, top_shares)


@click.command("gap", epilog=format_examples(f"lsa skills gap {_EXAMPLE} {_VACANCIES} --encoder none"))
@_add_course_options
@_add_demand_options
@click.option("--all", "with_taught", is_flag=True, help="List the required skills that are taught too.")
@_rows_option
@_cloud_option
@add_output_options
@add_extractor_options
def list_gap(
    courses: Any,
    demand: Any,
    with_taught: bool,
    top: int | None,
    cloud: str | None,
    extractor: Any,
    output: Output,
    **_: Any,
) -> None:
    """List the required skills that no course teaches."""
    skill_gap = _compute_gap(extractor, courses, demand)
    skills = sorted(skill_gap.missing + skill_gap.taught * with_taught, key=lambda skill: -skill.share)
    _draw_word_cloud(
        cloud, skills, "Required skills" if with_taught else "Required skills that no course teaches"
    )
    header = ["skill", "type", "share", "wanted_by", *["taught_by"] * with_taught]
    skills = _limit_rows(skills, top, output)
    rows = (
        [skill.label, skill.type, skill.share, skill.sources, skill.taught_by][: len(header)]
        for skill in skills
    )
    output.write_table(header, rows, {"coverage": skill_gap.coverage, "skills": skills})


@click.command(
    "recommend", epilog=format_examples(f"lsa skills recommend {_EXAMPLE} {_VACANCIES} --encoder none")
)
@_add_course_options
@_add_demand_options
@click.option("--curriculum", metavar="FILE", help="The courses given already, in the columns of COURSES.")
@top_option
@add_output_options
@add_extractor_options
def recommend_courses(
    courses: Any,
    read_settings: dict[str, Any],
    demand: Any,
    curriculum: str | None,
    top: int,
    extractor: Any,
    output: Output,
) -> None:
    """Choose the courses that best close a gap in skills."""

    skill_gap = _compute_gap(extractor, read_texts(curriculum, **read_settings) if curriculum else [], demand)
    choices = recommend(skills_by_id(extractor, courses), skill_gap, top)
    if not choices:
        print_note("No course teaches a missing skill.")
    rows = ([choice.course, choice.gain, choice.coverage, choice.skills] for choice in choices)
    output.write_table(
        ["course", "gain", "coverage", "adds"], rows, {"coverage": skill_gap.coverage, "courses": choices}
    )


def _compute_gap(extractor: Any, courses: Any, demand: Any) -> Any:

    skill_gap = gap(skills_by_id(extractor, courses), demand(extractor))
    required_count = len(skill_gap.taught) + len(skill_gap.missing)
    taught = f", and {len(skill_gap.taught):,} of them taught: a coverage of {skill_gap.coverage:.0%}"
    print_note(f"{required_count:,} skills are required{taught if courses else ''}.")
    return skill_gap


def _limit_rows(items: list[Any], top: int | None, output: Output) -> list[Any]:
    if top is None and output.is_terminal and len(items) > _MAX_TERMINAL_ROWS:
        print_note(
            f"The first {_MAX_TERMINAL_ROWS} of {len(items):,}; --top N, --csv, --json and --output give "
            "more."
        )
        top = _MAX_TERMINAL_ROWS
    return items[:top]


def _draw_word_cloud(file: str | None, skills: Sequence[Any], title: str) -> None:
    if file and not skills:
        print_note(f"There are no skills to draw in {file}.")
    elif file:
        from lsa_pipeline.apps.skills.cloud import word_cloud

        pictures.save(word_cloud(skills, title), file)


COMMANDS = [curriculum, list_gap, recommend_courses]
