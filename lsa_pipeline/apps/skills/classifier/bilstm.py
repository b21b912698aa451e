"""A bidirectional LSTM over learned word embeddings. Requires the `bilstm` extra."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsa_pipeline.apps.skills.classifier.base import (
    Classifier,
    LearningCurve,
    sample_balanced_rows,
    select_best_epoch,
)
from lsa_pipeline.apps.skills.classifier.dataset import LABELS, DatasetSplits
from lsa_pipeline.apps.skills.tokenization import tokenize_text
from lsa_pipeline.errors import ConfigError

try:
    import equinox as eqx
    import jax
    import jax.numpy as jnp
    import optax
except ImportError:
    raise ConfigError('The BiLSTM needs JAX: pip install ".[bilstm]" in the project.') from None

EMBEDDING_SIZE = 512
HIDDEN_SIZE = 150  # in each direction
MAX_SEQUENCE_LENGTH = 12  # longer phrases are truncated
MAX_VOCABULARY_SIZE = 30_000
EARLY_STOPPING_EPOCHS = 3

_PADDING_ID, _UNKNOWN_ID, _FIRST_TOKEN_ID = 0, 1, 2
_BATCH_SIZE = 128
_BUCKET_LENGTHS = np.array([3, 6, MAX_SEQUENCE_LENGTH])  # few, since JAX recompiles for every shape
_DROPOUT_RATE = 0.4
_WORD_DROPOUT_RATE = 0.15  # without it, the embedding of _UNKNOWN_ID is never trained
_OPTIMIZER = optax.adam(2e-3)


class BiLstmNetwork(eqx.Module):
    """The network's parameters. The field names are keys in saved classifiers."""

    embedding: jax.Array
    forward: eqx.nn.LSTMCell
    backward: eqx.nn.LSTMCell
    output: eqx.nn.Linear

    def __init__(self, vocabulary_size: int, key: jax.Array) -> None:
        keys = jax.random.split(key, 4)
        self.embedding = 0.05 * jax.random.normal(
            keys[0], (_FIRST_TOKEN_ID + vocabulary_size, EMBEDDING_SIZE)
        )
        self.forward = eqx.nn.LSTMCell(EMBEDDING_SIZE, HIDDEN_SIZE, key=keys[1])
        self.backward = eqx.nn.LSTMCell(EMBEDDING_SIZE, HIDDEN_SIZE, key=keys[2])
        self.output = eqx.nn.Linear(2 * HIDDEN_SIZE, len(LABELS), key=keys[3])

    def __call__(self, token_ids: jax.Array, dropout_scale: jax.Array) -> jax.Array:
        """Return one phrase's logits. `dropout_scale` multiplies each dimension of the embeddings."""
        inputs = self.embedding[token_ids] * dropout_scale

        def compute_final_state(cell: eqx.nn.LSTMCell, reverse: bool) -> jax.Array:
            def update_state(state: Any, token: Any) -> Any:
                vector, is_token = token
                return jax.tree.map(
                    lambda new, old: jnp.where(is_token, new, old), cell(vector, state), state
                ), ()

            initial_state = jnp.zeros(HIDDEN_SIZE), jnp.zeros(HIDDEN_SIZE)
            return jax.lax.scan(
                update_state, initial_state, (inputs, token_ids != _PADDING_ID), reverse=reverse
            )[0][0]

        return self.output(
            jnp.concatenate(
                [compute_final_state(self.forward, False), compute_final_state(self.backward, True)]
            )
        )


@dataclass(frozen=True, eq=False, repr=False)
class BiLstmClassifier(Classifier):
    """The model called "bilstm"."""

    vocabulary: list[str]
    network: BiLstmNetwork
    is_multilingual: bool

    def classify(self, phrases: Sequence[str]) -> np.ndarray:
        return _predict_probabilities(self.network, _encode_phrases(phrases, self.vocabulary))

    @property
    def settings(self) -> dict[str, Any]:
        return {"model": "bilstm", "vocabulary": self.vocabulary}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {
            _get_parameter_name(path): np.asarray(leaf)
            for path, leaf in jax.tree.leaves_with_path(self.network)
        }


def restore_bilstm(
    vocabulary: list[str], is_multilingual: bool, arrays: Mapping[str, np.ndarray]
) -> BiLstmClassifier:
    """Rebuild a saved classifier. Raise KeyError for a missing array, and ValueError for a wrong size."""
    shapes = eqx.filter_eval_shape(BiLstmNetwork, len(vocabulary), jax.random.key(0))
    network = jax.tree.map_with_path(
        lambda path, leaf: jnp.asarray(arrays[_get_parameter_name(path)].reshape(leaf.shape)), shapes
    )
    return BiLstmClassifier(vocabulary, network, is_multilingual)


def fit_bilstm(splits: DatasetSplits, seed: int) -> tuple[BiLstmClassifier, LearningCurve]:
    """Train on the train split, with early stopping on the dev split."""
    counts = Counter(token for phrase in splits.train.phrases for token in _tokenize_phrase(phrase))
    vocabulary = [token for token, _ in counts.most_common(MAX_VOCABULARY_SIZE)]
    token_ids, rng = _encode_phrases(splits.train.phrases, vocabulary), np.random.default_rng(seed)

    def train_epochs() -> Iterator[BiLstmNetwork]:
        network = _initialize_network(len(vocabulary), jax.random.key(rng.integers(2**31)))
        optimizer_state = jax.jit(_OPTIMIZER.init)(network)
        while True:
            batches = list(_iterate_batches(token_ids, sample_balanced_rows(splits.train, rng)))
            for index in rng.permutation(len(batches)):
                rows, batch = batches[index]
                batch[(rng.random(batch.shape) < _WORD_DROPOUT_RATE) & (batch != _PADDING_ID)] = _UNKNOWN_ID
                scales = (rng.random((_BATCH_SIZE, EMBEDDING_SIZE)) >= _DROPOUT_RATE) / np.float32(
                    1 - _DROPOUT_RATE
                )
                network, optimizer_state = _train_batch(
                    network, optimizer_state, batch, scales, splits.train.labels[rows]
                )
            yield network

    inputs = token_ids, _encode_phrases(splits.dev.phrases, vocabulary)
    network, curve = select_best_epoch(
        train_epochs(), _predict_probabilities, splits, inputs, EARLY_STOPPING_EPOCHS
    )
    return BiLstmClassifier(vocabulary, network, splits.is_multilingual), curve


_initialize_network = eqx.filter_jit(BiLstmNetwork)


@jax.jit
def _train_batch(
    network: BiLstmNetwork,
    optimizer_state: Any,
    token_ids: jax.Array,
    dropout_scales: jax.Array,
    labels: jax.Array,
) -> tuple[BiLstmNetwork, Any]:
    def compute_loss(network: BiLstmNetwork) -> jax.Array:
        logits = jax.vmap(network)(token_ids, dropout_scales)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    updates, optimizer_state = _OPTIMIZER.update(jax.grad(compute_loss)(network), optimizer_state)
    return eqx.apply_updates(network, updates), optimizer_state


@jax.jit
def _predict_batch(network: BiLstmNetwork, token_ids: jax.Array) -> jax.Array:
    return jax.nn.softmax(jax.vmap(network)(token_ids, jnp.ones(len(token_ids))))


def _predict_probabilities(network: BiLstmNetwork, token_ids: np.ndarray) -> np.ndarray:
    probabilities = np.zeros((len(token_ids), len(LABELS)), np.float32)
    for rows, batch in _iterate_batches(token_ids, np.arange(len(token_ids))):
        probabilities[rows] = _predict_batch(network, batch)
    return probabilities


def _iterate_batches(token_ids: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (rows, token ids) in batches bucketed by length. The last batch is filled cyclically."""
    lengths = _BUCKET_LENGTHS[np.searchsorted(_BUCKET_LENGTHS, (token_ids != _PADDING_ID).sum(axis=1))]
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    for batch_rows in np.resize(rows, (-(-len(rows) // _BATCH_SIZE), _BATCH_SIZE)):
        yield batch_rows, token_ids[batch_rows, : lengths[batch_rows].max()]


def _encode_phrases(phrases: Sequence[str], vocabulary: Sequence[str]) -> np.ndarray:
    """Return padded token ids of shape (len(phrases), MAX_SEQUENCE_LENGTH)."""
    ids = {token: id for id, token in enumerate(vocabulary, _FIRST_TOKEN_ID)}
    token_ids = np.full((len(phrases), MAX_SEQUENCE_LENGTH), _PADDING_ID, np.int32)
    for row, tokens in zip(token_ids, map(_tokenize_phrase, phrases), strict=True):
        row[: len(tokens)] = [ids.get(token, _UNKNOWN_ID) for token in tokens]
    return token_ids


def _tokenize_phrase(phrase: str) -> list[str]:
    """Return stems and unstemmed stop words, since "to" and "of" indicate the type of phrase."""
    tokens = [token for word in phrase.split() for token in tokenize_text(word).terms or [word.casefold()]]
    return tokens[:MAX_SEQUENCE_LENGTH]


def _get_parameter_name(path: Any) -> str:
    return jax.tree_util.keystr(path).lstrip(".")
