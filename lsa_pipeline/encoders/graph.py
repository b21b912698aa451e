"""An ONNX graph of a BERT-family encoder, built from the model's safetensors weights.

The graph's input is the word embeddings of equally long texts, so it has no padding and no attention mask.
Activations are quantized per token, so a text's vector never depends on the rest of its batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lsa_pipeline.encoders.model_files import WORD_EMBEDDINGS, get_position_offset

_CONTRIB_DOMAIN = "com.microsoft"  # of ONNX Runtime's fused operators
_GELU_MINIMUM = -0.17
# Without VNNI, a processor adds two byte products in 16 bits, which larger weights would overflow.
_MAX_QUANTIZED_WEIGHT = 64


class BertGraph:
    """Builds the graph. Each `_add_*` method appends nodes and returns the name of their output.

    Args:
        weights: An open safetensors file.
        architecture: The model's config.json.
        calibration_inputs: For each dense layer, sample rows of its input in a float32 graph.
            If given, the matrix products are quantized to 8 bits.
    """

    def __init__(
        self,
        weights: Any,
        architecture: dict[str, Any],
        calibration_inputs: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._weights, self._architecture, self._calibration_inputs = (
            weights,
            architecture,
            calibration_inputs,
        )
        self._epsilon = architecture.get("layer_norm_eps", 1e-12)
        # A model that was saved with a task head has "bert." or "roberta." before every name.
        self._tensor_names = names = weights.keys()
        self._prefix = next(name for name in names if "word_embeddings" in name).split("embeddings")[0]
        self.dense_inputs: dict[str, str] = {}  # the name of each dense layer's input tensor
        self._hidden_states = self._add_embeddings()
        for index in range(architecture["num_hidden_layers"]):
            self._hidden_states = self._add_transformer_layer(self._hidden_states, f"encoder.layer.{index}")

    def serialize_model(self, *extra_outputs: str) -> bytes:
        """Return an ONNX model whose outputs are the last hidden states and then `extra_outputs`."""
        outputs = [self._hidden_states, *extra_outputs]
        graph = helper.make_graph(
            self._nodes,
            "encoder",
            [helper.make_tensor_value_info(WORD_EMBEDDINGS, TensorProto.FLOAT, ["texts", "tokens", "width"])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()

    def read_word_embeddings(self) -> np.ndarray:
        """Return the largest tensor in float16, which halves it and changes no cosine by more than 1e-6."""
        return self._read_tensor("embeddings.word_embeddings.weight", np.float16)

    def _add_embeddings(self) -> str:
        offset = get_position_offset(self._architecture)
        positions = self._read_tensor("embeddings.position_embeddings.weight")[offset:]
        positions = positions + self._read_tensor("embeddings.token_type_embeddings.weight")[0]
        token_count = self._add_node("Shape", WORD_EMBEDDINGS, start=1, end=2)
        summed = self._add_node(
            "Add", WORD_EMBEDDINGS, self._add_node("Slice", positions, np.array([0]), token_count)
        )
        parameters = self._read_parameters("embeddings.LayerNorm")
        return self._add_node("LayerNormalization", summed, *parameters, epsilon=self._epsilon)

    def _add_transformer_layer(self, states: str, name: str) -> str:
        projection_names = [f"{name}.attention.self.{projection}" for projection in ("query", "key", "value")]
        products, bias = self._add_dense(states, projection_names)
        head_count = self._architecture["num_attention_heads"]
        context = self._add_node(
            "MultiHeadAttention", *products, bias, domain=_CONTRIB_DOMAIN, num_heads=head_count
        )
        states = self._add_residual_output(states, context, f"{name}.attention.output")
        [product], bias = self._add_dense(states, [f"{name}.intermediate.dense"])
        intermediate = self._add_node("BiasGelu", product, bias, domain=_CONTRIB_DOMAIN)
        return self._add_residual_output(states, intermediate, f"{name}.output", input_minimum=_GELU_MINIMUM)

    def _add_residual_output(
        self, residual: str, input_name: str, name: str, input_minimum: float | None = None
    ) -> str:
        """Add LayerNorm(residual + Dense(input))."""
        [product], bias = self._add_dense(input_name, [f"{name}.dense"], input_minimum)
        inputs = (product, residual, *self._read_parameters(f"{name}.LayerNorm"), bias)
        return self._add_node(
            "SkipLayerNormalization", *inputs, domain=_CONTRIB_DOMAIN, epsilon=self._epsilon
        )

    def _add_dense(
        self, input_name: str, layer_names: list[str], input_minimum: float | None = None
    ) -> tuple[list[str], np.ndarray]:
        """Return the input's product with each layer's weights, and the concatenated biases to add to them.

        An input with a known `input_minimum` is quantized asymmetrically, and any other symmetrically.
        """
        matrices, biases = zip(*map(self._read_parameters, layer_names), strict=True)
        self.dense_inputs[layer_names[0]] = input_name
        if self._calibration_inputs is None:
            return [self._add_node("MatMul", input_name, matrix.T) for matrix in matrices], np.hstack(biases)

        # A few channels are outliers. Shifting them, and migrating half of their scale into the weights
        # (SmoothQuant, Xiao et al., 2023), leaves the 8-bit resolution to the other channels.
        is_symmetric = input_minimum is None
        sample, matrix = self._calibration_inputs[layer_names[0]], np.vstack(matrices)
        mean = sample.mean(axis=0)
        shift = mean if is_symmetric else np.full_like(mean, input_minimum)
        channel_ranges = np.abs(sample - shift).max(axis=0) + (1e-3 if is_symmetric else 1)
        smoothing = np.sqrt(channel_ranges / np.abs(matrix).max(axis=0).clip(1e-6))
        weight_scales = np.abs(matrix * smoothing).max(axis=1).clip(1e-12) / _MAX_QUANTIZED_WEIGHT
        quantized_weights = np.rint(matrix * smoothing / weight_scales[:, None])
        dequantized_weights = quantized_weights * weight_scales[:, None] / smoothing
        bias = np.hstack(biases) + matrix @ mean + dequantized_weights @ (shift - mean)

        smoothed = self._add_node("Mul", self._add_node("Sub", input_name, shift), 1 / smoothing)
        magnitudes = self._add_node("Abs", smoothed) if is_symmetric else smoothed
        token_scales = self._add_node("ReduceMax", magnitudes, np.array([-1]))
        scale = np.array(1 / 127 if is_symmetric else 1 / 255, np.float32)
        zero_point = np.array(128 if is_symmetric else 0, np.uint8)
        quantized = self._add_node(
            "QuantizeLinear", self._add_node("Div", smoothed, token_scales), scale, zero_point
        )
        layers = zip(
            np.split(quantized_weights, len(layer_names)),
            np.split(weight_scales, len(layer_names)),
            strict=True,
        )
        products = [
            self._add_node(
                "MatMulIntegerToFloat",
                quantized,
                layer_weights.T.astype(np.int8),
                scale,
                layer_scales,
                zero_point,
                domain=_CONTRIB_DOMAIN,
            )
            for layer_weights, layer_scales in layers
        ]
        return [self._add_node("Mul", product, token_scales) for product in products], bias

    def _read_parameters(self, layer_name: str) -> tuple[np.ndarray, np.ndarray]:
        # Checkpoints that were converted from TensorFlow keep its names for a LayerNorm's parameters.
        has_gamma = f"{self._prefix}{layer_name}.gamma" in self._tensor_names
        scale, bias = ("gamma", "beta") if has_gamma else ("weight", "bias")
        return self._read_tensor(f"{layer_name}.{scale}"), self._read_tensor(f"{layer_name}.{bias}")

    def _read_tensor(self, name: str, dtype: type = np.float32) -> np.ndarray:
        return self._weights.get_tensor(self._prefix + name).astype(dtype, copy=False)

    def _add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def _add_constant(self, values: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(values, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
