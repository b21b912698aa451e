"""Input for builds, from real text or generated with fixed seeds.

A corpus is a directory of Parquet files with the columns `id` and `text`. Each `write_*` function returns the
path of its output, and reuses the output of an earlier run.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.support import debian_text

ROWS_PER_FILE = 50_000
SHORT_ROWS_PER_FILE = 250_000


def read_general(data_directory):
    return pq.read_table(sorted((data_directory / "general").glob("*.parquet")))


def write_background_passages(data_directory, scratch_directory):
    """The first 8,600 passages of `general`, as one Parquet file."""
    passages = pq.read_table(data_directory / "general" / "general-00000.parquet", columns=["id", "text"])
    pq.write_table(passages.slice(0, 8600), path := scratch_directory / "reading.parquet")
    return path


def _split_sentences(data_directory):
    """Return the sentences of `general`, and the index of each one's article."""
    general = read_general(data_directory)
    split = pc.split_pattern(general["text"].combine_chunks(), ". ")
    article_indices = general["source"].combine_chunks().dictionary_encode().indices.to_numpy()
    return split.flatten(), article_indices[pc.list_parent_indices(split).to_numpy()]


def _write_once(directory, generate_tables):
    if not (directory / "done").exists():
        directory.mkdir(parents=True, exist_ok=True)
        for number, table in enumerate(generate_tables()):
            pq.write_table(table, directory / f"{number:03d}.parquet", row_group_size=2500)
        (directory / "done").touch()
    return directory


def _create_table(texts, first_id=0):
    return pa.table(
        {"id": pa.array(np.arange(first_id, first_id + len(texts))).cast(pa.string()), "text": texts}
    )


def write_sentences(data_directory, scratch_directory, count):
    """Single sentences, as short as titles or tasks: a much sparser matrix than that of `general`."""

    def generate_tables():
        texts, _ = _split_sentences(data_directory)
        yield _create_table(
            texts.take(np.sort(np.random.default_rng(0).choice(len(texts), count, replace=False)))
        )

    return _write_once(scratch_directory / f"sentences-{count}", generate_tables)


def write_synthetic_passages(data_directory, scratch_directory, count):
    """Passages of 1.5 KB: eight sentences of one article, two of another, and four random rare words."""

    def generate_tables():
        texts, article_indices = _split_sentences(data_directory)
        starts = np.searchsorted(article_indices, np.arange(article_indices.max() + 2))
        for first_id in range(0, count, ROWS_PER_FILE):
            rows, rng = min(ROWS_PER_FILE, count - first_id), np.random.default_rng(first_id)
            source_articles = article_indices[rng.integers(len(texts), size=(rows, 2))].repeat([8, 2], axis=1)
            pieces = [
                texts.take(column)
                for column in rng.integers(starts[source_articles], starts[source_articles + 1]).T
            ]
            for numbers in np.exp(rng.uniform(7, 16, size=(4, rows))).astype(np.int64):
                pieces.append(pc.binary_join_element_wise("w", pa.array(numbers).cast(pa.string()), ""))
            yield _create_table(pc.binary_join_element_wise(*pieces, ". "), first_id)

    return _write_once(scratch_directory / f"synthetic-{count}", generate_tables)


def write_short_records(data_directory, scratch_directory, count):
    """Records of about 15 words: the first five of each of three sentences from one article of `general`."""

    def generate_tables():
        sentences, article_indices = _split_sentences(data_directory)
        openings = pc.binary_join(pc.list_slice(pc.split_pattern(sentences, " "), 0, 5), " ")
        starts = np.searchsorted(article_indices, np.arange(article_indices.max() + 2))
        for first_id in range(0, count, SHORT_ROWS_PER_FILE):
            rows, rng = min(SHORT_ROWS_PER_FILE, count - first_id), np.random.default_rng(first_id)
            articles = article_indices[rng.integers(len(openings), size=rows)]
            pieces = map(openings.take, rng.integers(starts[articles], starts[articles + 1], (3, rows)))
            yield _create_table(pc.binary_join_element_wise(*pieces, ". "), first_id)

    return _write_once(scratch_directory / f"short-{count}", generate_tables)


def write_long_documents(data_directory, scratch_directory):
    """Very long documents: `general` with twenty articles joined into each."""

    def generate_tables():
        texts, numbers = _split_sentences(data_directory)
        starts = np.searchsorted(numbers, np.arange(0, numbers.max() + 21, 20)).astype(np.int32)
        yield _create_table(pc.binary_join(pa.ListArray.from_arrays(starts, texts), ". "))

    return _write_once(scratch_directory / "articles", generate_tables)


def write_titles(data_directory, scratch_directory, count):
    """Very short records: the first five words of sentences."""

    def generate_tables():
        texts = pq.read_table(write_sentences(data_directory, scratch_directory, count) / "000.parquet")[
            "text"
        ].combine_chunks()
        yield _create_table(pc.binary_join(pc.list_slice(pc.split_pattern(texts, " "), 0, 5), " "))

    return _write_once(scratch_directory / f"titles-{count}", generate_tables)


def write_russian_paragraphs(data_directory, scratch_directory):
    """Paragraphs of Russian prose."""

    def generate_tables():
        works = pq.read_table(data_directory / "russian" / "russian_prose.parquet")["text"].combine_chunks()
        paragraphs = pc.split_pattern(works, "\n").flatten()
        yield _create_table(paragraphs.filter(pc.greater(pc.utf8_length(paragraphs), 40)))

    return _write_once(scratch_directory / "russian", generate_tables)


def write_part_numbers(data_directory, scratch_directory, count=50_000):
    """A vocabulary of millions: sentences, each with 60 part numbers out of ten million."""

    def generate_tables():
        texts = pq.read_table(write_sentences(data_directory, scratch_directory, count) / "000.parquet")[
            "text"
        ].combine_chunks()
        numbers = pa.array(np.random.default_rng(0).integers(10**7, 2 * 10**7, 60 * count)).cast(pa.string())
        lists = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, 60 * count + 1, 60), numbers), " ")
        yield _create_table(pc.binary_join_element_wise(texts, lists, " "))

    return _write_once(scratch_directory / f"codes-{count}", generate_tables)


def write_debian_paragraphs(scratch_directory, name, packages, min_word_count=20):
    """The distinct paragraphs of `packages` (see `debian_text`) with at least `min_word_count` words."""

    def generate_tables():
        paragraphs = debian_text.read_paragraphs(packages, scratch_directory)
        yield _create_table(pa.array([text for text in paragraphs if text.count(" ") + 1 >= min_word_count]))

    return _write_once(scratch_directory / name, generate_tables)


def write_real_paragraphs(scratch_directory):
    """Over 200,000 distinct paragraphs of 20 words or more, from manuals, dictionaries and API references."""
    return write_debian_paragraphs(scratch_directory, "paragraphs", debian_text.ALL_PACKAGES)


def write_debian_passages(scratch_directory, name, packages, word_count):
    """Consecutive paragraphs of `packages`, joined into passages of about `word_count` words."""

    def generate_tables():
        paragraphs = pa.array(debian_text.read_paragraphs(packages, scratch_directory))
        word_offsets = np.cumsum(pc.count_substring(paragraphs, " ").to_numpy() + 1)
        starts = np.unique(word_offsets // word_count, return_index=True)[1]
        passages = pa.ListArray.from_arrays(np.append(starts, len(paragraphs)).astype(np.int32), paragraphs)
        yield _create_table(pc.binary_join(passages, "\n\n"))

    return _write_once(scratch_directory / name, generate_tables)


def write_service_records(scratch_directory, count, task_count, tasks_per_person=30):
    """One Parquet file that links each person to tasks from a window of 300 consecutive sentence ids."""

    def generate_tables():
        rng = np.random.default_rng(0)
        task_indices = rng.integers(task_count - 300, size=(count, 1)) + rng.integers(
            300, size=(count, tasks_per_person)
        )
        links = pa.table({"person": np.arange(count).repeat(tasks_per_person), "task": task_indices.ravel()})
        yield links.cast(pa.schema({"person": pa.string(), "task": pa.string()}))

    return _write_once(scratch_directory / f"people-{count}", generate_tables) / "000.parquet"
