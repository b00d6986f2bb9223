"""ONNX's own backend interface, which its conformance tests drive: `prepare(model).run(inputs)`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from course.inference.parser import load
from course.runtime.backend import current

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Prepared(BackendRep):
    def __init__(self, model: onnx.ModelProto) -> None:
        self._compiled = load(model).compile()
        self._outputs = namedtupledict("Outputs", [value.name for value in model.graph.output])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """inputs is a list in the model's order, a dict by name, or the only array."""
        if not isinstance(inputs, Mapping):
            names = list(self._compiled.parameter_shapes)
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(arrays) != len(names):
                raise ValueError(f"inputs has {len(arrays)} arrays, but the model takes {names}")
            inputs = dict(zip(names, arrays, strict=True))
        return self._outputs(*self._compiled.run(inputs))


class CourseBackend(Backend):
    """`course.init` chooses where kernels run. The arrays are on the host: to ONNX, "CPU"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (device == "CUDA" and current().name == "cuda")

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device)
        except ValueError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        if not cls.supports_device(device):
            raise ValueError(f"device is {device!r}, but the backend is {current()}")
        return Prepared(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", declared, results)
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device)


is_compatible = CourseBackend.is_compatible
prepare = CourseBackend.prepare
run_model = CourseBackend.run_model
run_node = CourseBackend.run_node
supports_device = CourseBackend.supports_device
