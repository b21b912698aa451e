"""A made-up corpus that changes a little every night, and the similarity of its vectors across versions."""

import random

import numpy as np

DIMENSIONS = 8  # the number of topics. They are equally large, so a small change rotates the basis.
DOCUMENT_COUNT = 400
_CHANGES_PER_NIGHT = 4


def generate_texts(night):
    """Return the texts by id. Night `n` replaces the texts `4 * (n - 1)` to `4 * n - 1`."""
    texts = {}
    for index in range(DOCUMENT_COUNT):
        generator = random.Random(f"{index} {index < night * _CHANGES_PER_NIGHT}")
        topics = [index % DIMENSIONS] * 9 + [generator.randrange(DIMENSIONS)] * 3
        texts[f"d{index}"] = " ".join(f"w{topic}x{generator.randrange(30)}" for topic in topics)
    return texts


def compute_mean_cosine(space, other, aligned=True):
    """Return the mean cosine between the two spaces' vectors of the texts that no night replaces."""
    ids = [f"d{index}" for index in range(101, DOCUMENT_COUNT)]
    matrices = (item.vectors("doc", aligned=aligned)[item.rows("doc", ids)] for item in (space, other))
    return float(np.vecdot(*matrices).mean())
