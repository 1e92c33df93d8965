"""Compilation of a `Program` to an ONNX model."""

import json

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from minrisk import __version__
from minrisk.export.onnx_builder import ML_DOMAIN, GraphBuilder
from minrisk.export.onnx_text import add_text_lookup
from minrisk.export.program import Check, Program, UnsupportedModelError
from minrisk.export.tensor import ArrayOperation, Input, NumberLookup, Tensor, TextLookup, sort_topologically
from minrisk.export.trees import TreeSum

# The first versions with regular expressions and with trees in double precision.
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)]
_OUTPUT_NAMES = ("prediction", "probabilities")
_INPUT_DESCRIPTIONS = {
    "number": "A number without its unit, in which 12% is 0.12. NaN is missing.",
    "date": "The days since 1970-01-01 00:00 UTC, with their fraction. NaN is missing.",
    "time": "The seconds since midnight. NaN is missing.",
    "duration": "The seconds. NaN is missing.",
    "category": "A category, spelled as in training. The empty string is missing.",
}
_LABEL_TYPES = {str: object, bool: np.bool_, int: np.int64, float: np.float64}


def build_onnx_model(program: Program) -> ModelProto:
    for column in program.inputs:
        if column.name in ("", *_OUTPUT_NAMES):
            raise UnsupportedModelError(
                f"the column {column.name!r}", "no input can have that name. Rename it"
            )
    compiler = _Compiler(program)
    builder = compiler.builder
    outputs = [program.is_optimal, *(check.is_invalid for check in program.checks)]
    for tensor in sort_topologically(
        outputs + ([] if program.probabilities is None else [program.probabilities])
    ):
        compiler.values[tensor] = compiler.add_tensor(tensor)

    is_optimal = builder.add_node("Cast", compiler.values[program.is_optimal], to=TensorProto.INT32)
    indices = builder.add_node("ArgMax", is_optimal, axis=1, keepdims=0)
    for index, check in enumerate(program.checks):
        indices = builder.add_node("Add", indices, compiler.add_check(check, index))
    actions: np.ndarray = np.array(program.actions, _LABEL_TYPES[type(program.actions[0])])
    builder.nodes.append(
        helper.make_node("Gather", [builder.add_constant(actions, actions.dtype), indices], ["prediction"])
    )
    declared = [
        helper.make_tensor_value_info("prediction", helper.np_dtype_to_tensor_dtype(actions.dtype), ["n"])
    ]
    if program.probabilities is not None:
        builder.nodes.append(
            helper.make_node("Identity", [compiler.values[program.probabilities]], ["probabilities"])
        )
        declared.append(
            helper.make_tensor_value_info("probabilities", TensorProto.DOUBLE, ["n", len(program.classes)])
        )

    inputs = list(map(_declare_input, program.inputs))
    graph = helper.make_graph(builder.nodes, "minrisk", inputs, declared, builder.initializers)
    model = helper.make_model_gen_version(
        graph, opset_imports=_OPSETS, producer_name="minrisk", producer_version=__version__
    )
    helper.set_model_props(
        model, {"classes": json.dumps(program.classes), "actions": json.dumps(program.actions)}
    )
    return model


def _declare_input(column: Input) -> ValueInfoProto:
    element_type = TensorProto.STRING if column.kind == "category" else TensorProto.DOUBLE
    return helper.make_tensor_value_info(
        column.name, element_type, ["n", 1], _INPUT_DESCRIPTIONS[column.kind]
    )


class _Compiler:
    """`values` holds the name of each tensor that has been added."""

    def __init__(self, program: Program) -> None:
        self.builder = GraphBuilder(column.name for column in program.inputs)
        self.values: dict[Tensor, str] = {}
        self._first_input = program.inputs[0].name

    def add_tensor(self, tensor: Tensor) -> str:
        builder = self.builder
        operands = [self.values[operand] for operand in tensor.operands]
        match tensor:
            case Input():
                return tensor.name
            case TextLookup():
                return add_text_lookup(builder, tensor, *operands)
            case NumberLookup():
                keys = np.array(list(tensor.codes), np.float64)
                return builder.add_lookup(operands[0], keys, tensor.codes.values(), tensor.default)
            case TreeSum():
                return self._add_trees(tensor, *operands)
            case ArrayOperation(operator="Constant"):
                return builder.add_constant(tensor.array[None])
            case ArrayOperation(operator="MatMul"):
                return builder.add_node("MatMul", *operands, builder.add_constant(tensor.array))
            case ArrayOperation(operator="Take"):
                return builder.add_node(
                    "Gather", *operands, builder.add_constant(tensor.array, np.int64), axis=1
                )
            case ArrayOperation(operator="SelectRows"):
                indices = builder.add_node("Cast", *operands, to=TensorProto.INT64)
                return builder.add_node("GatherND", builder.add_constant(tensor.array), indices)
            case ArrayOperation(operator="Manhattan"):
                return self._add_manhattan_distances(tensor, *operands)
            case Tensor(operator="Concat"):
                blocks = [
                    self._add_broadcast(name) if operand.operator == "Constant" else name
                    for operand, name in zip(tensor.operands, operands, strict=True)
                ]
                return builder.add_node("Concat", *blocks, axis=1)
            case Tensor(operator="ReduceSum" | "ReduceMax" | "ReduceMin"):
                return builder.add_reduction(tensor.operator, *operands)
        return builder.add_node(tensor.operator, *operands)

    def add_check(self, check: Check, index: int) -> str:
        """Return a zero for each row. ONNX has no assertion, so an invalid row indexes out of range.

        The runtime's error quotes the name of the node, which is therefore the message.
        """
        builder = self.builder
        flags = builder.add_node("Cast", self.values[check.is_invalid], to=TensorProto.INT64)
        counts = builder.add_reduction("ReduceSum", flags, keepdims=False)
        zeros = builder.add_node("Gather", builder.add_constant([0], np.int64), counts)
        builder.nodes[-1].name = f"{check.message} (check {index})"
        return zeros

    def _add_broadcast(self, row: str) -> str:
        return self.builder.add_node("Expand", row, self.builder.add_node("Shape", self._first_input))

    def _add_manhattan_distances(self, tensor: ArrayOperation, rows: str) -> str:
        """Scan the features, so that no tensor has an entry for each row, reference row and feature."""
        builder = self.builder
        names = [builder.generate_name() for _ in range(6)]
        total, column, reference, difference, distance, new_total = names
        nodes = [
            helper.make_node("Sub", [column, reference], [difference]),
            helper.make_node("Abs", [difference], [distance]),
            helper.make_node("Add", [total, distance], [new_total]),
        ]
        declared = {name: helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in names}
        body = helper.make_graph(
            nodes, "add_feature", [declared[name] for name in names[:3]], [declared[new_total]]
        )
        zeros = self._add_broadcast(builder.add_constant(np.zeros((1, tensor.width))))
        columns = builder.add_node(
            "Unsqueeze", builder.add_node("Transpose", rows), builder.add_constant([2], np.int64)
        )
        return builder.add_node(
            "Scan", zeros, columns, builder.add_constant(tensor.array.T), body=body, num_scan_inputs=2
        )

    def _add_trees(self, tensor: TreeSum, features: str) -> str:
        builder = self.builder
        trees = tensor.trees
        split_counts = [len(tree.children) for tree in trees]
        leaf_counts = [len(tree.leaf_values) for tree in trees]
        first_splits = np.cumsum([0, *split_counts[:-1]])
        first_leaves = np.cumsum([0, *leaf_counts[:-1]])
        children = np.concatenate([tree.children for tree in trees]).T.astype(np.int64)
        is_leaf = children < 0
        targets = np.where(
            is_leaf,
            ~children + first_leaves.repeat(split_counts),
            children + first_splits.repeat(split_counts),
        )
        sums = builder.add_node(
            "TreeEnsemble",
            features,
            n_targets=tensor.width if tensor.leaf_table is None else len(trees),
            tree_roots=first_splits.tolist(),
            nodes_modes=numpy_helper.from_array(np.zeros(sum(split_counts), np.uint8)),  # BRANCH_LEQ
            nodes_featureids=np.concatenate([tree.features for tree in trees]).tolist(),
            nodes_splits=numpy_helper.from_array(
                np.concatenate([tree.thresholds for tree in trees], dtype=np.float64)
            ),
            nodes_truenodeids=targets[0].tolist(),
            nodes_falsenodeids=targets[1].tolist(),
            nodes_trueleafs=is_leaf[0].astype(int).tolist(),
            nodes_falseleafs=is_leaf[1].astype(int).tolist(),
            leaf_targetids=np.repeat([tree.output for tree in trees], leaf_counts).tolist(),
            leaf_weights=numpy_helper.from_array(
                np.concatenate([tree.leaf_values for tree in trees], dtype=np.float64)
            ),
        )
        if tensor.leaf_table is None:
            return sums
        row_indices = builder.add_node("Cast", sums, to=TensorProto.INT64)
        rows = builder.add_node("Gather", builder.add_constant(tensor.leaf_table), row_indices)
        return builder.add_reduction("ReduceSum", rows, keepdims=False)
