"""The base class of every section of the configuration."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from lsa_pipeline.errors import suggest_name


class ConfigModel(BaseModel):
    """A frozen model that rejects an unknown key and suggests the closest valid one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, serialize_by_alias=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in valid_keys:
                raise ValueError(f"unknown key {key!r}. {suggest_name(str(key), valid_keys)}")
        return data
