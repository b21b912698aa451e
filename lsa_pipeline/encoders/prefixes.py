"""The prefixes that a model expects before queries and passages, where its files do not declare them."""

import re
from collections.abc import Mapping
from pathlib import Path

from lsa_pipeline.encoders.model_files import ModelSpec
from lsa_pipeline.errors import InputError

# By a pattern of the model's name. The instruction-tuned e5 models take a task description instead.
_KNOWN_PREFIXES = {
    r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)": {"query": "query: ", "passage": "passage: "},
    r"nomic-embed-text": {"query": "search_query: ", "passage": "search_document: "},
}


def select_prefixes(name: str, spec: ModelSpec, requested: Mapping[str, str] | None) -> dict[str, str]:
    """Return the `query` and `passage` prefixes that replace the model's prompts, or {} to keep those.

    If `requested` is None, a model without prompts gets the prefixes that are known for its name.
    """
    if requested is None:
        requested = {} if any(spec.prompts.values()) else _find_known_prefixes(name, spec)
    if requested and requested.keys() != {"query", "passage"}:
        raise InputError(f"Expected the prefixes 'query' and 'passage', found {list(requested)}.")
    if not requested or requested == {"query": spec.prompts["query"], "passage": spec.prompts["document"]}:
        return {}
    if any(requested.values()) and not spec.pools_prompt:
        raise InputError(f"The encoder {name} pools without the prefix, which is not supported.")
    return {role: requested[role] for role in ("query", "passage")}


def _find_known_prefixes(name: str, spec: ModelSpec) -> dict[str, str]:
    """Match the model's name. A renamed copy may still have it in config.json, or in its model card."""
    names = [spec.architecture.get("_name_or_path") or "", Path(name).name, spec.directory.name]
    if spec.directory.parent.name == "snapshots":  # in the hub client's cache
        names.append(spec.directory.parent.parent.name)
    if (model_card := spec.directory / "README.md").is_file():
        names += re.findall(r"^model-index:\s+- name: (.+)", model_card.read_text("utf-8", "replace"), re.M)
    for pattern, prefixes in _KNOWN_PREFIXES.items():
        if any(re.search(pattern, candidate.lower()) for candidate in names):
            return prefixes
    return {}
