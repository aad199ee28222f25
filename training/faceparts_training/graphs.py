"""A terse way to write ONNX graphs, and to put scikit-learn estimators into them."""

import copy
import warnings
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# skl2onnx 1.21 turns on an imputer that scikit-learn has made stable, and which warns of that.
with warnings.catch_warnings(action="ignore", category=UserWarning):
    import skl2onnx
    from skl2onnx.common.data_types import FloatTensorType

OPSET, IR_VERSION = 18, 9

Shape = Sequence[int | None]


class Builder:
    """`g.Add(x, 1.0)` adds a node and names its output. An input that is no name is a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._numbers = count()

    def input(self, name: str, shape: Shape, dtype: type = np.float32) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def inputs_of(self, model: onnx.ModelProto) -> list[str]:
        """Take the same inputs as another graph."""
        self._inputs += model.graph.input
        return [tensor.name for tensor in model.graph.input]

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*inputs: Any, **attributes: Any) -> str:
            names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
            output = f"{operator}{next(self._numbers)}"
            self._nodes.append(helper.make_node(operator, names, [output], **attributes))
            return output

        return add

    def named(self, x: str, name: str) -> str:
        self._nodes.append(helper.make_node("Identity", [x], [name]))
        return name

    def smallest(self, x: str, count: int) -> tuple[str, str]:
        """The least values of each row, and their columns."""
        values = self.TopK(x, [count], largest=0)
        self._nodes[-1].output.append(columns := f"{values}_columns")
        return values, columns

    def estimator(self, estimator: Any, x: str) -> str:
        """Add a fitted estimator as skl2onnx exports it, and name its last output."""
        features = [("x", FloatTensorType([None, estimator.n_features_in_]))]
        model = skl2onnx.convert_sklearn(estimator, initial_types=features, target_opset=OPSET)
        return self.graph(model, x)[-1]

    def graph(self, model: onnx.ModelProto, *inputs: str) -> list[str]:
        """Add the whole of another graph, and name its outputs."""
        graph = onnx.compose.add_prefix_graph(model.graph, f"g{next(self._numbers)}_")
        for name, tensor in zip(inputs, graph.input, strict=True):
            self.named(name, tensor.name)
        self._nodes += graph.node
        self._constants += graph.initializer
        return [tensor.name for tensor in graph.output]

    def model(self, **outputs: str) -> onnx.ModelProto:
        results = [
            helper.make_empty_tensor_value_info(self.named(x, k)) for k, x in outputs.items()
        ]
        graph = helper.make_graph(self._nodes, "faceparts", self._inputs, results, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
        del model.graph.value_info[:]
        return model

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant{next(self._numbers)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name


type Writer[Estimator] = Callable[[Estimator, Builder, str], str]


def converter[Estimator](kind: type[Estimator]) -> Callable[[Writer[Estimator]], Writer[Estimator]]:
    """Register with skl2onnx a function that writes an estimator's one output as nodes."""

    def register(write: Writer[Estimator]) -> Writer[Estimator]:
        def parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
            operator = scope.declare_local_operator(alias, model)
            operator.inputs = inputs
            operator.outputs.append(scope.declare_local_variable("y", FloatTensorType()))
            return operator.outputs

        def shape(operator: Any) -> None:
            operator.outputs[0].type = FloatTensorType([None, None])

        def convert(scope: Any, operator: Any, container: Any) -> None:
            g, prefix = Builder(), scope.get_unique_operator_name(alias)
            names = {"x": operator.inputs[0].full_name, "": ""}
            names[write(operator.raw_operator, g, "x")] = operator.outputs[0].full_name
            for constant in g._constants:
                values = numpy_helper.to_array(constant)
                name = prefix + constant.name
                container.add_initializer(name, constant.data_type, values.shape, values.ravel())
            for node in g._nodes:
                inputs, outputs = (
                    [names.get(n, prefix + n) for n in ns] for ns in (node.input, node.output)
                )
                attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
                name = prefix + node.output[0]
                container.add_node(
                    node.op_type, inputs, outputs, name=name, op_version=OPSET, **attributes
                )

        alias = f"Faceparts{kind.__name__}"
        skl2onnx.update_registered_converter(kind, alias, shape, convert, parser=parse)
        return write

    return register


def cut(model: onnx.ModelProto, features: str, rank: int) -> list[onnx.ModelProto]:
    """The graph up to the tensor `features`, and then one from there to each output."""
    model = copy.deepcopy(model)
    shape = [None] * rank
    model.graph.value_info.append(
        helper.make_tensor_value_info(features, onnx.TensorProto.FLOAT, shape)
    )
    extract, graph = onnx.utils.Extractor(model).extract_model, model.graph
    heads = [extract([features], [output.name]) for output in graph.output]
    return [extract([tensor.name for tensor in graph.input], [features]), *heads]


def suppression() -> onnx.ModelProto:
    """Boxes, their scores and an overlap, to the rows that survive."""
    g = Builder()
    faces, scores = g.input("boxes", [1, None, 4]), g.input("scores", [1, 1, None])
    return g.model(kept=g.NonMaxSuppression(faces, scores, [2**31 - 1], g.input("overlap", [1])))
