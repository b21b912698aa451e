"""The configuration of a build: its models, and their loader. `docs/configuration.md` describes every key."""

from lsa_pipeline.config.loader import create_config_for_paths, load_config, parse_config
from lsa_pipeline.config.models import (
    BASIS_SETTING_NAMES,
    Config,
    DriftLimits,
    Evaluation,
    EvaluationGate,
    Expectation,
    Gates,
    NeighborTableConfig,
    PhraseDetection,
    SkillExtraction,
)

__all__ = [
    "BASIS_SETTING_NAMES",
    "Config",
    "DriftLimits",
    "Evaluation",
    "EvaluationGate",
    "Expectation",
    "Gates",
    "NeighborTableConfig",
    "PhraseDetection",
    "SkillExtraction",
    "create_config_for_paths",
    "load_config",
    "parse_config",
]
