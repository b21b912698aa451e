"""Base models for the pages' forms. A repeatable row of controls is submitted as one list per control."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lsa_pipeline.apps.workforce import Merit, Need
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Where, parse_where
from lsa_pipeline.web.request_limits import QueryText

ResultCount = Annotated[int, Field(ge=1, le=200)]


class FormModel(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelled filter must not be ignored silently

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Drop empty controls, so that they get their defaults, and the parameters that every page takes."""
        return {
            name: value
            for name, value in values.items()
            if value != "" and name not in ("download", "csrf_token")
        }


def zip_rows(*controls: list[Any]) -> list[tuple[Any, ...]]:
    """Transpose the value lists of a repeatable row's controls into rows."""
    if len(set(map(len, controls))) > 1:
        raise InputError("The link is incomplete. It may have been cut short when it was copied.")
    return list(zip(*controls, strict=True))


def drop_blanks(values: Iterable[str]) -> list[str]:
    """Strip each value, and omit those that are then empty."""
    return [value.strip() for value in values if value.strip()]


class FilterForm(FormModel):
    """Conditions on kept columns."""

    column: list[str] = []
    sign: list[Literal["=", ">=", "<="]] = []
    value: list[str] = []

    @property
    def where(self) -> Where:
        conditions = [row for row in zip_rows(self.column, self.sign, self.value) if row[-1].strip()]
        for column, _, value in conditions:
            if not column:
                raise InputError(f"Choose the column that {value!r} is a value of.")
        return parse_where(map("".join, conditions))


class RequirementForm(FormModel):
    """Required work, as free text, as objects of the space, or both."""

    text: QueryText = ""
    like_kind: list[str] = []
    like: list[str] = []

    @property
    def need(self) -> Need | None:
        objects = [(kind, id.strip()) for kind, id in zip_rows(self.like_kind, self.like) if id.strip()]
        return Need(self.text, like=objects) if objects or self.text.strip() else None


class CandidateForm(FilterForm):
    """The eligible people, and a numeric column that raises their scores."""

    exclude: list[str] = []
    rating: str | None = None

    @property
    def candidate_options(self) -> dict[str, Any]:
        """The keyword arguments for `workforce.find` and `workforce.staff`."""
        merit = Merit(self.rating) if self.rating else None
        return {"where": self.where, "exclude": drop_blanks(self.exclude), "merit": merit}
