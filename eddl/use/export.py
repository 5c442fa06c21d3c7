"""A model as ONNX. It takes cells as a file has them, and gives probabilities or values."""

import io
import json
import warnings
from typing import Any

import numpy as np

from eddl import __version__
from eddl.data import Schema
from eddl.errors import BadInput, require_extra
from eddl.nn import Model, Vector
from eddl.nn.interface import Task
from eddl.nn.layers import ConvolutionBlock, Dense
from eddl.nn.network import Network
from eddl.nn.svm import Svm
from eddl.record.model import SavedModel

# The first is old enough for the runtimes on phones: ONNX Runtime has had it since 1.6.
# Attention needs the second.
IR_VERSIONS = {13: 7, 17: 8}  # by opset
ML = "ai.onnx.ml"


class Chain:
    """An ONNX graph under construction, whose nodes each take the output of the one before."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.last = "features"
        self.opset = min(IR_VERSIONS)

    def then(self, kind: str, *others: Any, output: str = "", **attributes: Any) -> str:
        """Each of the other inputs is a name, or a constant: an array, or else float32."""
        from onnx import helper

        names = [each if isinstance(each, str) else self.constant(each) for each in others]
        output = output or f"eddl_step_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self.last, *names], [output], **attributes))
        self.last = output
        return output

    def at(self, name: str) -> "Chain":
        self.last = name
        return self

    def constant(self, value: Any) -> str:
        from onnx import numpy_helper

        array = value if isinstance(value, np.ndarray) else np.asarray(value, np.float32)
        self.constants.append(
            numpy_helper.from_array(array, f"eddl_constant_{len(self.constants)}")
        )
        return str(self.constants[-1].name)


def as_onnx(saved: SavedModel, network: Model) -> bytes:
    require_extra("onnx", "onnx", "Exporting")
    from onnx import TensorProto, checker, helper

    schema, chain = saved.schema, Chain()
    numeric = [place for place, (_, value) in enumerate(schema.origins) if value is None]
    if schema.categorical:
        _add_categories(chain, schema, numeric)
    if not schema.tokens:
        _add_scaling(chain, schema)
    if isinstance(network, Network):
        _add_layers(chain, network, saved.weights)
    elif isinstance(network, Svm):
        _add_planes(chain, network, saved.weights)
    else:
        _add_module(chain, network, saved)
    if schema.is_regression:
        chain.then("Reshape", np.array([-1, *schema.target_shape], np.int64))
        chain.then("Mul", schema.target_scale)
        chain.then("Cast", to=TensorProto.DOUBLE)  # as a large offset needs
        chain.then("Add", np.array(schema.target_offset), output="values")
    else:
        chain.then("Softmax", output="probabilities", axis=-1)

    def end(name: str, kind: int, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, kind, ["entries", *shape])

    kind = TensorProto.INT64 if schema.tokens else _float_type(schema)
    inputs = [end("features", kind, *schema.shape)]
    if schema.categorical:
        inputs = [end("features", kind, len(numeric))] if numeric else []
        inputs.append(end("categories", TensorProto.STRING, len(schema.categorical)))
    classes = [len(schema.classes)] if schema.classes else []
    output = end(
        chain.last,
        TensorProto.FLOAT if classes else TensorProto.DOUBLE,
        *schema.target_shape,
        *classes,
    )
    opsets = {"": chain.opset} | ({ML: 2} if schema.categorical else {})
    model = helper.make_model(
        helper.make_graph(chain.nodes, "eddl", inputs, [output], chain.constants),
        opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
        ir_version=IR_VERSIONS[chain.opset],
        producer_name="eddl",
        producer_version=__version__,
    )
    names = {
        "classes": schema.classes,
        "feature_names": [schema.feature_names[place] for place in numeric],
        **({"category_names": schema.categorical} if schema.categorical else {}),
        "format_version": 1,
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in names.items()})
    checker.check_model(model)
    return bytes(model.SerializeToString())


def _float_type(schema: Schema) -> int:
    from onnx import TensorProto

    return TensorProto.DOUBLE if schema.precise else TensorProto.FLOAT


def _add_categories(chain: Chain, schema: Schema, numeric: list[int]) -> None:
    """Each becomes its 0/1 features, placed among the numbers. An unknown one sets none."""
    parts, order = ["features"] if numeric else [], list(numeric)
    for column, name in enumerate(schema.categorical):
        own = {
            v: p for p, (owner, v) in enumerate(schema.origins) if owner == name and v is not None
        }
        chain.at("categories").then("Gather", np.array([column], np.int64), axis=1)
        chain.then("LabelEncoder", domain=ML, keys_strings=[*own], values_int64s=[*own.values()])
        chain.then("Equal", np.array([*own.values()], np.int64))
        parts.append(chain.then("Cast", to=_float_type(schema)))
        order += own.values()
    chain.at(parts[0]).then("Concat", *parts[1:], axis=1)
    chain.then("Gather", np.argsort(order).astype(np.int64), axis=1)


def _add_scaling(chain: Chain, schema: Schema) -> None:
    from onnx import TensorProto

    raw, single = chain.last, TensorProto.FLOAT
    if schema.offset:
        chain.then(
            "Sub", schema.along_axis(schema.offset, np.float64 if schema.precise else np.float32)
        )
    if schema.precise:
        chain.then("Cast", to=single)
    if schema.logged:
        plain, is_logged = chain.last, np.isin(range(len(schema.offset)), schema.logged)
        chain.at(raw).then("Cast", to=single)
        chain.then("Asinh")
        logged = chain.then("Sub", schema.offset)
        chain.at(chain.constant(is_logged)).then("Where", logged, plain)
    if schema.scale:
        chain.then("Div", schema.along_axis(schema.scale, np.float32))
    if schema.feature_names:  # a gap becomes the centre
        scaled = chain.last
        chain.then("Abs")
        chain.then("Less", np.inf)
        chain.then("Where", scaled, 0)
    if schema.limit is not None:
        chain.then("Clip", -schema.limit, schema.limit)


def _add_layers(chain: Chain, network: Network, weights: Vector) -> None:
    is_flat = False
    for (layer, _), (kernel, bias) in zip(network.layers, network.split(weights), strict=True):
        if isinstance(layer, ConvolutionBlock):
            chain.then("Conv", kernel, bias, pads=[layer.padding] * 4)
            chain.then("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
        else:
            if not is_flat:
                chain.then("Flatten")
            chain.then("Gemm", kernel, bias, transB=1)
            is_flat = True
        if not isinstance(layer, Dense) or layer.relu:
            chain.then("Relu")


def _add_planes(chain: Chain, svm: Svm, weights: Vector) -> None:
    [(planes, bias)] = svm.split(weights)
    chain.then("Flatten")
    chain.then("MatMul", planes.T)
    if len(bias):
        chain.then("Add", bias)
    if svm.is_shared:
        chain.then("Mul", [-1, 1])


def _add_module(chain: Chain, network: Any, saved: SavedModel) -> None:
    import onnx

    from eddl.nn.modules import has_attention

    chain.then("Identity", output="eddl_inputs")
    # A failed attempt prints its whole graph, so attention does not try the first.
    for opset in [*IR_VERSIONS][
        has_attention(network.loaded(saved.weights), Task.of(saved.schema)) :
    ]:
        try:
            graph = onnx.load_from_string(_traced(network, saved, opset)).graph
            break
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
    else:
        raise BadInput(f"PyTorch cannot export {saved.settings.module}: {cause}")
    chain.nodes += graph.node
    chain.constants += graph.initializer
    chain.last, chain.opset = "eddl_scores", opset


def _traced(network: Any, saved: SavedModel, opset: int) -> bytes:
    import torch

    from eddl.nn.modules import example

    file, ends = io.BytesIO(), ["eddl_inputs", "eddl_scores"]
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # ONNX has no such fused attention
    try:
        with warnings.catch_warnings(action="ignore"):  # that the tracer is the older exporter
            torch.onnx.export(
                torch.nn.Sequential(network.loaded(saved.weights), network.scoring).eval(),
                (example(Task.of(saved.schema)),),
                file,  # type: ignore[arg-type]
                input_names=ends[:1],
                output_names=ends[1:],
                dynamic_axes={name: {0: "entries"} for name in ends},
                opset_version=opset,
                dynamo=False,
            )
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
    return file.getvalue()
