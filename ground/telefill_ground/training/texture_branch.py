"""Sparing the edge the texture, which a runtime would compute whether or not it is wanted."""

import onnx
from onnx import TensorProto, helper

from telefill.graph import OUTPUTS

_ESTIMATE, _STD, _TEXTURE = OUTPUTS


def with_texture_on_demand(exported: bytes) -> bytes:
    """Moves what only the texture needs into a branch, which is taken unless the noise is all zero."""
    model = onnx.load_from_string(exported)
    graph, needed = model.graph, {_ESTIMATE, _STD}
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(filter(None, node.input))
    always = [node for node in graph.node if not needed.isdisjoint(node.output)]
    on_demand = [node for node in graph.node if needed.isdisjoint(node.output)]
    for node in on_demand:
        node.output[:] = ["drawn" if name == _TEXTURE else name for name in node.output]

    def branch(nodes: list[onnx.NodeProto], output: str) -> onnx.GraphProto:
        return helper.make_graph(
            nodes, output, [], [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        )

    drawn = branch(on_demand, "drawn")
    smooth = branch([helper.make_node("Sub", [_STD, _STD], ["smooth"])], "smooth")
    choice = [
        helper.make_node("ReduceMax", ["noise"], ["loudest"], keepdims=0),
        helper.make_node("Cast", ["loudest"], ["noisy"], to=TensorProto.BOOL),
        helper.make_node("If", ["noisy"], [_TEXTURE], then_branch=drawn, else_branch=smooth),
    ]
    graph.ClearField("node")
    graph.node.extend([*always, *choice])
    branched: bytes = model.SerializeToString()
    return branched


def all_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """With those in branches."""
    return [*graph.node, *(each for node in graph.node for part in node.attribute for each in part.g.node)]
