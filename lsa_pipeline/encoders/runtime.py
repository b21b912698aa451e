"""Inference on ONNX Runtime, and pooling of its output."""

from pathlib import Path

import numpy as np
import onnxruntime

from lsa_pipeline.encoders.model_files import WORD_EMBEDDINGS


def create_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    """Create a single-threaded CPU session from an ONNX file or its content."""
    options = onnxruntime.SessionOptions()
    # Running batches on separate threads is faster than parallelizing each operator.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def pool_hidden_states(hidden_states: np.ndarray, pooling: str) -> np.ndarray:
    """Reduce shape (text_count, token_count, dimensions) to (text_count, dimensions)."""
    if pooling == "cls":
        return hidden_states[:, 0]
    return hidden_states.max(axis=1) if pooling == "max" else hidden_states.mean(axis=1)


class OnnxNetwork:
    """Embeds batches of token ids. Threads may share it.

    Args:
        model_path: An ONNX file. A converted model has its word embedding table in the same directory.
        pooling: "mean", "cls" or "max".
        sample_ids: A valid batch, with which `dimensions` is determined.
    """

    def __init__(self, model_path: Path, pooling: str, sample_ids: np.ndarray) -> None:
        self._pooling, self._word_embeddings = pooling, None
        self._session = create_session(model_path)
        self._input_names = [node.name for node in self._session.get_inputs()]
        self._output_name = self._session.get_outputs()[0].name
        if WORD_EMBEDDINGS in self._input_names:
            # Memory-mapped, so that only the rows in use take memory.
            self._word_embeddings = np.load(model_path.with_name(f"{WORD_EMBEDDINGS}.npy"), "r")
        self.dimensions: int = self.embed_batch(sample_ids).shape[1]

    def embed_batch(self, ids: np.ndarray) -> np.ndarray:
        """Map unpadded token ids of shape (text_count, token_count) to shape (text_count, dimensions)."""
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        if self._word_embeddings is not None:
            inputs[WORD_EMBEDDINGS] = self._word_embeddings[ids].astype(np.float32)
        [hidden_states] = self._session.run(
            [self._output_name], {name: inputs[name] for name in self._input_names}
        )
        return pool_hidden_states(hidden_states, self._pooling)
