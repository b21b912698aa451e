"""A model's tokenizer, and the splitting of long texts into windows."""

from collections.abc import Sequence

import numpy as np
import regex
from tokenizers import Tokenizer

from lsa_pipeline.encoders.model_files import ModelSpec
from lsa_pipeline.errors import InputError

MAX_WINDOWS = 16  # per text, sampled evenly over all of it; this bounds the cost of a book

# English models split other languages into tokens of 3 bytes or fewer, on average. In a language that a
# model supports, tokens have 3.5 bytes or more, unless the words are that short, or nearly all jargon.
_MIN_BYTES_PER_TOKEN, _MAX_TOKENS_PER_SHORT_WORD = 3.2, 1.5
_TOKEN_COUNT_TOLERANCE = 10  # so that a few unusual names in a small sample do not fail the check
_WORD_PATTERN, _HAN_PATTERN = regex.compile(r"[\p{L}\p{M}]{2,}"), regex.compile(r"\p{Han}")


class WindowTokenizer:
    """Converts texts to windows of token ids that fit the model. Threads may share it."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._tokenizer = Tokenizer.from_file(str(spec.directory / "tokenizer.json")).compile()
        # Detect the special tokens that the model expects around a text, such as [CLS] and [SEP].
        [text_ids] = self._encode_texts(["a"])
        all_ids = self._tokenizer.encode("a", padding=None, truncation=None).ids
        start = all_ids.index(text_ids[0])
        self._prefix_ids, self._suffix_ids = all_ids[:start], all_ids[start + len(text_ids) :]

    def split_into_windows(
        self, texts: Sequence[str], prompt: str, *, truncate: bool
    ) -> list[list[list[int]]]:
        """Return each text's windows of token ids: none for an empty text, and at most one if `truncate`."""
        [prompt_ids] = self._encode_texts([prompt.rstrip()])
        prefix_ids = self._prefix_ids + prompt_ids
        capacity = self._spec.max_tokens - len(prefix_ids) - len(self._suffix_ids)
        if capacity < 1:
            raise InputError(
                f"A prefix of {len(prompt_ids)} tokens leaves no room for text: the model reads "
                f"{self._spec.max_tokens} tokens. Shorten encoder_prefixes."
            )
        text_windows = []
        for all_ids in self._encode_texts([prompt + text.strip() if text.strip() else "" for text in texts]):
            ids = all_ids[len(prompt_ids) :][: capacity if truncate else None]
            # The windows are of equal size, since a last one of a few tokens would lack context.
            window_count = -(-len(ids) // capacity)
            sample_count = min(window_count, MAX_WINDOWS)
            indices = [sample * window_count // sample_count for sample in range(sample_count)]
            spans = [
                (len(ids) * index // window_count, len(ids) * (index + 1) // window_count)
                for index in indices
            ]
            text_windows.append([prefix_ids + ids[start:stop] + self._suffix_ids for start, stop in spans])
        return text_windows

    def has_vocabulary_for(self, texts: Sequence[str]) -> bool:
        """Return false if the words of `texts` split into characters, short subwords or unknown tokens."""
        words = _WORD_PATTERN.findall(" ".join(texts).lower())
        [ids] = self._encode_texts([" ".join(words)])
        byte_count = _count_bytes("".join(words))
        decoded_byte_count = _count_bytes("".join(self._tokenizer.decode(ids).split()))
        max_token_count = max(byte_count / _MIN_BYTES_PER_TOKEN, _MAX_TOKENS_PER_SHORT_WORD * len(words))
        return len(ids) <= max_token_count * decoded_byte_count / max(byte_count, 1) + _TOKEN_COUNT_TOLERANCE

    def generate_random_batch(self, text_count: int, token_count: int) -> np.ndarray:
        """Return `text_count` rows of `token_count` seeded random ids between the special tokens."""
        vocabulary_size = self._tokenizer.get_vocab_size(with_added_tokens=False)
        rows = np.random.default_rng(0).integers(vocabulary_size, size=(text_count, token_count)).tolist()
        return np.array([self._prefix_ids + row + self._suffix_ids for row in rows])

    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        # The tokenizer rejects a lone surrogate, which a command line or JSON can contain.
        texts = [text.encode(errors="ignore").decode() for text in texts]
        texts = [text.lower() for text in texts] if self._spec.lowercase else texts
        encodings = self._tokenizer.encode_batch(
            texts, add_special_tokens=False, padding=None, truncation=None
        )
        return [encoding.ids for encoding in encodings]


def _count_bytes(letters: str) -> int:
    """Count UTF-8 bytes, plus one for each Han character, which is a token even in a Chinese model."""
    return len(letters.encode()) + len(_HAN_PATTERN.findall(letters))
