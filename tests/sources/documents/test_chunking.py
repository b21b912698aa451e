import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsa_pipeline.sources.documents.chunking import TextBlock, split_into_passages

texts = (
    st.one_of(st.text(min_size=1, max_size=200), st.text("ab .:\n。", max_size=600))
    .map(str.strip)
    .filter(bool)
)
blocks = st.builds(TextBlock, texts, st.sampled_from([0, 0, 0, 1, 2, 3]), st.sampled_from([None, 1, 2]))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(blocks, max_size=25), st.integers(40, 400))
def test_no_text_is_lost_or_duplicated_and_no_passage_is_too_long(blocks, max_chars):
    passages = split_into_passages(blocks, max_chars)
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(
        "".join(block.text for block in blocks).split()
    )
    assert all(0 < len(passage.text) <= max_chars for passage in passages)


def generate_paragraphs(seed, per_page=None):
    generator = random.Random(seed)
    words = [
        " ".join(f"w{generator.randrange(999)}" for _ in range(generator.randrange(10, 120)))
        for _ in range(200)
    ]
    return [TextBlock(text, 0, per_page and n // per_page + 1) for n, text in enumerate(words)]


def test_passages_end_at_paragraph_ends_and_are_of_a_useful_size():
    original = generate_paragraphs(0)
    passages = split_into_passages(original, 1500)
    assert [line for passage in passages for line in passage.text.split("\n")] == [
        block.text for block in original
    ]
    assert sum(len(passage.text) >= 400 for passage in passages) > 0.95 * len(passages)


def test_an_edit_changes_only_passages_nearby():
    for seed in range(30):
        for per_page in None, 10:
            original = generate_paragraphs(seed, per_page)
            edited = [*original[:55], original[55]._replace(text="Quite new words. " * 20), *original[55:]]
            changed_passages = set(split_into_passages(original, 1500)) - set(
                split_into_passages(edited, 1500)
            )
            assert len(changed_passages) <= 6
            assert {passage.page for passage in changed_passages} <= {per_page and 6}


def test_a_label_or_heading_stays_with_its_text():
    for seed in range(10):
        original = [
            block for paragraph in generate_paragraphs(seed) for block in (TextBlock("CAUTION"), paragraph)
        ]
        assert not [
            passage for passage in split_into_passages(original, 1500) if passage.text.endswith("CAUTION")
        ]
    first, _ = split_into_passages(
        [TextBlock("Oil changes", 1), TextBlock("Drain it. " * 9 + "Fill it.")], 100
    )
    assert first.text.startswith("Oil changes\nDrain it.")


@pytest.mark.timeout(30)
@pytest.mark.parametrize("max_chars", [1500, 1_000_000])
@pytest.mark.parametrize("vocabulary_size", [1, 100_000])
def test_a_long_paragraph_without_sentence_ends_is_split_in_linear_time(max_chars, vocabulary_size):
    generator = random.Random(0)
    text = " ".join(f"w{generator.randrange(vocabulary_size)}" for _ in range(1_000_000))
    passages = split_into_passages([TextBlock(text)], max_chars)
    assert " ".join(passage.text for passage in passages).split() == text.split()
    assert max(len(passage.text) for passage in passages) <= max_chars
