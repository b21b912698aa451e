"""Conversion of safetensors weights to an ONNX model, quantized to int8 if that preserves its vectors."""

import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import cached_assets_path
from safetensors import safe_open

from lsa_pipeline.encoders.model_files import SAFETENSORS_FILE, WORD_EMBEDDINGS, ModelSpec
from lsa_pipeline.encoders.runtime import create_session, pool_hidden_states
from lsa_pipeline.encoders.tokenizer import WindowTokenizer
from lsa_pipeline.errors import InputError

_SUPPORTED_SETTINGS = {"hidden_act": "gelu", "position_embedding_type": "absolute"}
_SAMPLE_TEXT_COUNT, _SAMPLE_TOKEN_COUNT = 64, 6  # of the calibration set, and of the validation set
_MIN_MEAN_COSINE = 0.997  # between the int8 model's vectors and the float32 model's


def get_onnx_model(spec: ModelSpec, tokenizer: WindowTokenizer) -> Path:
    """Return the model's own ONNX file, or a conversion that is created once in the hub client's cache."""
    if spec.weights_path.name != SAFETENSORS_FILE:
        return spec.weights_path
    cache_directory = cached_assets_path("lsa-pipeline", "encoders")
    model_path = cache_directory / spec.fingerprint / "model.onnx"
    if not model_path.exists():
        with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
            (staging_directory := Path(temporary_directory, "staging")).mkdir()
            convert_model(spec, tokenizer, staging_directory / model_path.name)
            try:
                staging_directory.rename(model_path.parent)
            except OSError:
                if not model_path.exists():  # otherwise another process finished the conversion first
                    raise
    return model_path


def convert_model(spec: ModelSpec, tokenizer: WindowTokenizer, output_path: Path) -> None:
    """Write the ONNX model to `output_path`, and its word embedding table to the same directory."""
    from lsa_pipeline.encoders.graph import BertGraph  # imports onnx, which inference does not need

    for key, supported in _SUPPORTED_SETTINGS.items():
        if (value := spec.architecture.get(key, supported)) != supported:
            raise InputError(
                f"The encoder in {spec.directory} has {key}={value!r}; only {supported!r} is supported."
            )
    calibration, validation = slice(_SAMPLE_TEXT_COUNT), slice(_SAMPLE_TEXT_COUNT, None)
    with safe_open(spec.weights_path, "numpy") as weights:
        float_graph = BertGraph(weights, spec.architecture)
        np.save(output_path.with_name(WORD_EMBEDDINGS), word_embeddings := float_graph.read_word_embeddings())
        sample_ids = tokenizer.generate_random_batch(2 * _SAMPLE_TEXT_COUNT, _SAMPLE_TOKEN_COUNT)
        inputs = word_embeddings[sample_ids].astype(np.float32)
        del word_embeddings
        float_states, *activations = create_session(
            float_graph.serialize_model(*float_graph.dense_inputs.values())
        ).run(None, {WORD_EMBEDDINGS: inputs})
        calibration_inputs = {
            name: np.vstack(rows[calibration])
            for name, rows in zip(float_graph.dense_inputs, activations, strict=True)
        }
        int8_graph = BertGraph(weights, spec.architecture, calibration_inputs)
    int8_model = int8_graph.serialize_model()
    [int8_states] = create_session(int8_model).run(None, {WORD_EMBEDDINGS: inputs[validation]})
    actual = pool_hidden_states(int8_states, spec.pooling)
    expected = pool_hidden_states(float_states[validation], spec.pooling)
    cosines = np.vecdot(actual, expected) / np.sqrt(np.vecdot(actual, actual) * np.vecdot(expected, expected))
    output_path.write_bytes(
        int8_model if cosines.mean() >= _MIN_MEAN_COSINE else float_graph.serialize_model()
    )
