"""Options that the commands of `lsa structure` share."""

from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import click

from lsa_pipeline.apps.curriculum.kind_selection import list_passage_kinds
from lsa_pipeline.apps.structure import (
    Ratings,
    RespondentScore,
    Scale,
    SuggestedPassage,
    read_ratings,
    readings,
    space_ratings,
)
from lsa_pipeline.cli.options import Command, file_options, pop_file_settings
from lsa_pipeline.cli.output import version_option
from lsa_pipeline.space import Space, open_space

scale_option = partial(
    click.option, "--scale", type=(float, float), metavar="LOW HIGH", help="The scale's ends."
)
distance_option = click.option("--distance", is_flag=True, help="A high rating means far apart.")


@dataclass(frozen=True)
class Cohort:
    ratings: Ratings
    reference: Ratings | None
    space: Space | None

    def suggest_passages(
        self, scores: list[RespondentScore], kind: str | None
    ) -> dict[tuple[str, str], list[SuggestedPassage]]:
        """Return the passages that cover each gap, or none if there is no space or passage kind."""

        if self.space is None or not (kind or list_passage_kinds(self.space)):
            return {}
        return readings(
            self.space,
            ((gap.first, gap.second) for respondent_score in scores for gap in respondent_score.gaps),
            kind,
        )


def add_cohort_options(command: Command) -> Command:
    """Add RATINGS and what to compare them with. The command receives them as `cohort`."""

    @click.argument("ratings")
    # No default: ratings from 1 to 5 would pass for low ones on a scale of 7.
    @scale_option(required=True)
    @distance_option
    @click.option("--experts", metavar="FILE", help="The experts' ratings, on the same scale.")
    @click.option("--expert-group", metavar="GROUP", help="The group in RATINGS that are the experts.")
    @click.option("--store", help="A space: it points to passages, and rates the pairs if no expert has.")
    @version_option
    @file_options
    @wraps(command)
    def with_cohort(
        *, experts: str | None, expert_group: str | None, store: str | None, **arguments: Any
    ) -> None:

        if experts and expert_group:
            raise click.UsageError("Give --experts or --expert-group, not both.")
        (low, high), version = arguments.pop("scale"), arguments.pop("version")
        scale = Scale(low, high, arguments.pop("distance"))
        settings = pop_file_settings(arguments)
        ratings = read_ratings(arguments.pop("ratings"), scale, **settings)
        space = open_space(store, version) if store else None
        reference = None
        if experts:
            reference = read_ratings(experts, scale, **settings)
        elif expert_group:
            reference = ratings.filter_by("group", expert_group)
        elif space:
            reference = space_ratings(space, ratings.terms, scale)
        command(cohort=Cohort(ratings, reference, space), **arguments)

    return with_cohort
