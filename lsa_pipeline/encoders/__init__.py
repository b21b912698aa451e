"""Sentence encoders: pretrained models that embed a text as a vector. They need the `encoders` extra."""

from lsa_pipeline.encoders.encoder import Encoder
from lsa_pipeline.encoders.loading import (
    INSTALL_HINT,
    compute_encoder_fingerprint,
    is_extra_installed,
    is_hub_name,
    load_encoder,
    load_recorded_encoder,
)

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

__all__ = [
    "ENGLISH_MODEL",
    "INSTALL_HINT",
    "MULTILINGUAL_MODEL",
    "Encoder",
    "compute_encoder_fingerprint",
    "is_extra_installed",
    "is_hub_name",
    "load_encoder",
    "load_recorded_encoder",
]
