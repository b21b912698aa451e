"""The hashes decide partitions, samples and random seeds, so they must not vary by machine or layout."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from lsa_pipeline.pipeline.string_hashing import compute_signatures, hash_strings, hash_vectors, mix_bits

pytestmark = pytest.mark.kernels

GOLDEN, MASK = 0x9E3779B97F4A7C15, 2**64 - 1
deterministic = settings(derandomize=True, deadline=None)


def compute_reference_hash(text, state):
    for byte in text.encode():
        state = (state ^ state >> 29 ^ byte) * GOLDEN & MASK
    return int(mix_bits(np.array([state], np.uint64))[0])


def test_mix_bits_gives_the_splitmix64_sequence_for_seed_zero():
    states = np.arange(3, dtype=np.uint64) * np.uint64(GOLDEN)
    assert mix_bits(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@deterministic
@given(st.lists(st.text()), st.integers(0, MASK), st.integers(0, 5))
def test_hashes_equal_the_reference_in_every_arrow_layout(texts, salt, split):
    expected = [compute_reference_hash(text, salt) for text in texts]
    array = pa.array(texts, pa.string())
    for layout in array, array.cast(pa.large_string()), pa.chunked_array([array[:split], array[split:]]):
        assert hash_strings(layout, salt).tolist() == expected
    assert hash_strings(array[split:], salt).tolist() == expected[split:]


def test_sequential_ids_are_distinct_and_uniform_in_low_and_high_bits():
    values = hash_strings(pa.array([f"P{index:06}" for index in range(100_000)]))
    assert len(np.unique(values)) == len(values)
    for buckets in values % 64, values >> 58:
        assert chisquare(np.bincount(buckets.astype(int), minlength=64)).pvalue > 0.001


def test_a_signature_changes_with_the_id_and_with_every_bit_of_the_vector():
    vector = np.random.default_rng(0).normal(size=5).astype(np.float32)
    bits = np.arange(5 * 32)
    vectors = np.tile(vector, (len(bits) + 3, 1))
    vectors.view(np.uint32)[bits, bits // 32] ^= (1 << bits % 32).astype(np.uint32)
    values = compute_signatures(pa.chunked_array([["a"] * len(bits), ["b", "a", "a"]]), hash_vectors(vectors))
    assert values[-1] == values[-2]
    assert len(np.unique(values)) == len(values) - 1
