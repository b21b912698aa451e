"""A store of real text whose input changes by 1% from one build to the next."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.support.corpora import read_general
from benchmarks.support.harness import reset_directory, write_passages_config
from lsa_pipeline import build_space
from tests.support.retrieval_data import read_onet_rows

CHANGE_FRACTION = 0.01


def add_corpus_arguments(parser):
    parser.add_argument(
        "corpus",
        nargs="?",
        default="general",
        choices=["general", "tasks"],
        help="passages, or O*NET's tasks",
    )
    parser.add_argument("--objects", type=int, help="use at most this many objects")
    parser.add_argument("--seed", type=int, default=0)


class NightlyCorpus:
    """Random texts of a corpus. The rest are reserved for `night_count` changes.

    Attributes:
        store: The store's directory.
        is_original: For each row, whether no change has replaced its text.
    """

    def __init__(self, options, name, night_count, *, table=True):
        if options.corpus == "general":
            texts = read_general(options.data)["text"].to_pylist()
        else:
            texts = list(dict.fromkeys(row[3] for row in read_onet_rows(options.data, "Task Statements")))
        self._rng = np.random.default_rng(options.seed)
        count = min(options.objects or len(texts), int(len(texts) / (1 + night_count * CHANGE_FRACTION)))
        order = self._rng.permutation(len(texts))
        self._texts = [texts[index] for index in np.sort(order[:count])]
        self._reserve = [texts[index] for index in order[count:]]
        self._input_directory = reset_directory(options.scratch / f"{name}-input")
        self._config = write_passages_config(options.scratch / name, self._input_directory, table=table)
        self.store, self.is_original = self._config.parent / "space", np.ones(count, bool)

    def change_texts(self):
        """Replace the texts of 1% of the rows with unseen ones, and return those rows."""
        rows = self._rng.choice(len(self._texts), int(len(self._texts) * CHANGE_FRACTION), replace=False)
        for row in rows:
            self._texts[row] = self._reserve.pop()
        self.is_original[rows] = False
        return rows

    def build_version(self, **options):
        table = pa.table({"id": list(map(str, range(len(self._texts)))), "text": self._texts})
        pq.write_table(table, self._input_directory / "texts.parquet", row_group_size=2500)
        return build_space(self._config, **options)
