"""Descriptions of failed gates that may be sent to people who must not see the data."""

import re
from collections.abc import Iterable, Iterator

from lsa_pipeline.config import Gates
from lsa_pipeline.pipeline.gates.checks import format_expectation_name
from lsa_pipeline.store.manifest import GateResult


def redact_failures(results: Iterable[GateResult], settings: Gates) -> Iterator[str]:
    """Yield each failed gate with its figures, but without an object's id or an input file's name."""
    expectation_indices = {format_expectation_name(gate): index for index, gate in enumerate(settings.expect)}
    for result in results:
        if result.passed:
            continue
        name, detail = result.name, result.detail
        if name in expectation_indices:
            name = f"gates.expect[{expectation_indices[name]}]"
            if not detail.startswith("it is neighbour"):
                detail = "an object is missing or has a zero vector"
        elif name.startswith("comparison with version"):
            detail = "that version cannot be read"  # the detail is the text of an arbitrary exception
        name = re.sub(r"(of sources\[\d+\] \([^,]*), .*", r"\1)", name, flags=re.DOTALL)
        yield f"{name}: {detail}"
