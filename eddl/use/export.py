"""A model as ONNX. It takes features as a file has them, and gives probabilities."""

import io
import json
import warnings
from typing import Any

import numpy as np

from eddl import __version__
from eddl.errors import BadInput, require_extra
from eddl.nn import Model, Vector
from eddl.nn.layers import ConvolutionBlock, Dense
from eddl.nn.network import Network
from eddl.nn.svm import Svm
from eddl.record.model import SavedModel

# Old enough for the runtimes on phones: ONNX Runtime has had both since 1.6.
OPSET, IR_VERSION = 13, 7


class Chain:
    """An ONNX graph under construction, whose nodes each take the output of the one before."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.last = "features"

    def then(self, kind: str, *constants: Any, output: str = "", **attributes: Any) -> None:
        from onnx import helper, numpy_helper

        names = [f"eddl_constant_{len(self.constants) + n}" for n in range(len(constants))]
        for name, value in zip(names, constants, strict=True):
            self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        output = output or f"eddl_step_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self.last, *names], [output], **attributes))
        self.last = output


def as_onnx(saved: SavedModel, network: Model) -> bytes:
    require_extra("onnx", "onnx", "Exporting")
    from onnx import TensorProto, checker, helper

    schema, chain = saved.schema, Chain()
    if schema.offset:
        chain.then("Sub", schema.offset)
    if schema.scale:
        chain.then("Div", schema.scale)
    if schema.limit is not None:
        chain.then("Clip", -schema.limit, schema.limit)
    if isinstance(network, Network):
        _add_layers(chain, network, saved.weights)
    elif isinstance(network, Svm):
        planes = saved.weights.reshape(network.blocks[0])
        chain.then("Flatten")
        chain.then("MatMul", (np.vstack([-planes, planes]) if len(planes) == 1 else planes).T)
    else:
        _add_module(chain, network, saved)
    chain.then("Softmax", output="probabilities", axis=1)

    ends = {"features": schema.shape, "probabilities": (len(schema.classes),)}
    features, probabilities = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["entries", *shape])
        for name, shape in ends.items()
    )
    model = helper.make_model(
        helper.make_graph(chain.nodes, "eddl", [features], [probabilities], chain.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="eddl",
        producer_version=__version__,
    )
    names = {"classes": schema.classes, "feature_names": schema.feature_names, "format_version": 1}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in names.items()})
    checker.check_model(model)
    return bytes(model.SerializeToString())


def _add_layers(chain: Chain, network: Network, weights: Vector) -> None:
    is_flat = False
    for layer, span in network.layers:
        kernel, bias = layer.split(weights[span])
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


def _add_module(chain: Chain, network: Any, saved: SavedModel) -> None:
    import onnx
    import torch

    file = io.BytesIO()
    chain.then("Identity", output="eddl_inputs")
    ends = ["eddl_inputs", "eddl_scores"]
    try:
        with warnings.catch_warnings(action="ignore"):  # that the tracer is the older exporter
            torch.onnx.export(
                network.loaded(saved.weights),
                (torch.zeros(2, *saved.schema.shape),),
                file,  # type: ignore[arg-type]
                input_names=ends[:1],
                output_names=ends[1:],
                dynamic_axes={name: {0: "entries"} for name in ends},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"PyTorch cannot export {saved.settings.module}: {cause}") from error
    graph = onnx.load_from_string(file.getvalue()).graph
    chain.nodes += graph.node
    chain.constants += graph.initializer
    chain.last = ends[1]
