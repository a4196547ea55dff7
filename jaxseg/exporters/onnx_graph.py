"""An ONNX graph that grows a node at a time."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Value = str | np.ndarray  # the name of a computed tensor, or a constant

INPUT = "images"
# Functions are traced at this batch size. It is a large prime, so a length that it divides grows with the batch.
TRACED_BATCH = 104_729
_OPSET, _IR_VERSION = 18, 8


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}

    @property
    def constant_bytes(self) -> int:
        return sum(tensor.ByteSize() for tensor in self._constants.values())

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Append a node, and return the name of its output."""
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, [*map(self._name, inputs)], [output], output, **attributes))
        return output

    def lengths(self, traced: Iterable[int]) -> Value:
        """Traced lengths or indices as an int64 tensor, in which multiples of the batch follow the real one."""
        lengths = integers(traced)
        batches = np.where(lengths % TRACED_BATCH, 0, lengths // TRACED_BATCH)
        if not batches.any():
            return lengths
        growing = self.add("Mul", self.add("Shape", INPUT, end=1), batches)
        return self.add("Add", growing, lengths - batches * TRACED_BATCH)

    def model(self, result: Value, output: str, shapes: Sequence[Sequence[int]]) -> onnx.ModelProto:
        """The finished model. `shapes` are those of one image and of its result."""
        nodes = [*self._nodes, helper.make_node("Identity", [self._name(result)], [output])]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])]
            for name, shape in zip((INPUT, output), shapes, strict=True)
        )
        return helper.make_model(
            helper.make_graph(nodes, "jaxseg", inputs, outputs, list(self._constants.values())),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="jaxseg",
        )

    def _name(self, value: Value) -> str:
        """Equal constants are stored once, so a network that runs on flipped copies keeps its size."""
        if isinstance(value, str):
            return value
        key = value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(value, f"constant_{len(self._constants)}")
        return self._constants[key].name


def integers(values: Iterable[int]) -> np.ndarray:
    return np.array(list(values), np.int64)


def grows(length: int) -> bool:
    """Whether a traced length depends on the size of the batch."""
    return length > 0 and length % TRACED_BATCH == 0
