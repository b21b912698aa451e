"""Check that an encoder supports the language of the texts.

An encoder returns a vector for text in any language, and score fusion would weight a meaningless one fully.
"""

import math

import pyarrow.compute as pc

from lsa_pipeline.encoders import MULTILINGUAL_MODEL, Encoder
from lsa_pipeline.errors import ConfigError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.pipeline.blocks import Block, read_objects
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.text.language_detection import is_english_prose

_MAX_SAMPLED_BLOCKS, _MAX_TEXTS_PER_BLOCK, _MAX_CHARACTERS_PER_TEXT = 8, 100, 500
_MAX_UNCHECKED_FRACTION = 0.25  # of the texts may be in other languages without a check


def validate_language(
    executor: Executor, cache_directory: Directory, encoder: Encoder, kind: str, blocks: list[Block]
) -> None:
    """Raise ConfigError if `encoder` is not suitable for a sample of the texts in `blocks`."""
    calls = [(cache_directory, block) for block in blocks[:: math.ceil(len(blocks) / _MAX_SAMPLED_BLOCKS)]]
    texts = [text for sample in executor.run_tasks(_sample_texts, calls) for text in sample]
    if not is_encoder_suitable(encoder, texts):
        example = "" if encoder.name == MULTILINGUAL_MODEL else f", such as {MULTILINGUAL_MODEL}"
        raise ConfigError(
            f"Nothing was published: the encoder {encoder.name} does not know the words of the {kind} "
            f"texts, and would add noise to every ranking. Set `encoder` to a model for their language"
            f"{example}, or remove it. To skip this check, set `gates: {{encoder_language: false}}`."
        )


def is_encoder_suitable(encoder: Encoder, texts: list[str]) -> bool:
    """Whether the vocabulary of `encoder` covers those of `texts` that are not English prose.

    English prose is exempt, because a tokenizer splits its jargon as finely as it does a foreign language.
    """
    other_texts = [text for text in texts if not is_english_prose(text)]
    return len(other_texts) <= _MAX_UNCHECKED_FRACTION * len(texts) or encoder.has_vocabulary_for(other_texts)


def _sample_texts(cache_directory: Directory, block: Block) -> list[str]:
    texts = read_objects(cache_directory, block, ["text"])["text"]
    texts = texts.filter(pc.not_equal(texts, ""))
    sample = texts[:: 1 + len(texts) // _MAX_TEXTS_PER_BLOCK].to_pylist()
    return [text[:_MAX_CHARACTERS_PER_TEXT] for text in sample]
