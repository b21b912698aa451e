"""Skill extraction: finds the entries of a taxonomy that a text teaches or requires."""

from lsa_pipeline.apps.skills.extraction import Evidence, Extractor, Skill
from lsa_pipeline.apps.skills.markup import plain_text
from lsa_pipeline.apps.skills.taxonomy import Taxonomy, TaxonomyEntry, read_taxonomy

__all__ = ["Evidence", "Extractor", "Skill", "Taxonomy", "TaxonomyEntry", "plain_text", "read_taxonomy"]
