"""Comparing courses, tests and occupations with each other, and with the description of a new system."""

from lsa_pipeline.apps.curriculum.calibration import Thresholds, calibrate
from lsa_pipeline.apps.curriculum.content import TextUnit
from lsa_pipeline.apps.curriculum.duplicates import DuplicateGroup
from lsa_pipeline.apps.curriculum.gaps import Coverage, CoverageMatch, coverage
from lsa_pipeline.apps.curriculum.overlaps import (
    Axis,
    Overlap,
    Pair,
    PartPair,
    closest_parts,
    heat_map,
    overlap,
    select_plot_indices,
    tree,
)
from lsa_pipeline.apps.curriculum.repetition import CourseRepetition, Repeat, Repeats, repeats
from lsa_pipeline.apps.curriculum.system_analysis import Proposal, ProposedTask, SystemReport, new_system

__all__ = [
    "Axis",
    "CourseRepetition",
    "Coverage",
    "CoverageMatch",
    "DuplicateGroup",
    "Overlap",
    "Pair",
    "PartPair",
    "Proposal",
    "ProposedTask",
    "Repeat",
    "Repeats",
    "SystemReport",
    "TextUnit",
    "Thresholds",
    "calibrate",
    "closest_parts",
    "coverage",
    "heat_map",
    "new_system",
    "overlap",
    "repeats",
    "select_plot_indices",
    "tree",
]
