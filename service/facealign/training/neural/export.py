"""Writes the trained networks as ONNX files that take bytes, as photos are decoded.

The convolutions run in int8, and the heads in float.
"""

import copy
import io
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from facealign.arrays import Pixels
from facealign.runtime import import_onnxruntime
from facealign.training.neural.networks import (
    ERROR_UNIT,
    NO_FACE,
    SIDE,
    YAW_UNIT,
    DetectorNetwork,
    LandmarkNetwork,
    Served,
    VerifierNetwork,
)


class _Body(nn.Module):
    """Channels last at both ends, as int8 kernels have them, so no transposition is left."""

    def __init__(self, network: Served) -> None:
        super().__init__()
        self.network = network
        # The stem reads four pixels of a row as twelve channels, which is three times as fast.
        stem = next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
        stem.weight = nn.Parameter(stem.weight.permute(0, 3, 1, 2).flatten(1, 2).unsqueeze(3))
        stem.stride = stem.stride[0], 1

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """`pixels` are (n, height, width / 4, 12)."""
        levels = self.network.features(pixels.permute(0, 3, 1, 2))
        return tuple(level.permute(0, 2, 3, 1) for level in levels)


class _LandmarkHead(nn.Module):
    """`PeakHead`, with its constants folded and its results in crop pixels."""

    def __init__(self, network: LandmarkNetwork) -> None:
        super().__init__()
        head, unit = network.head, ERROR_UNIT * SIDE / 2
        self.maps, self.whole = head.maps, head.whole
        self.cells = head.cells * (SIDE / 2) + (SIDE - 1) / 2
        scale = torch.tensor([0.1 * SIDE / 2] * 2 + [1] * 4)
        self.weight = (head.weight.detach() * scale).permute(2, 0, 1).contiguous()
        self.bias = head.bias.detach() * scale + torch.tensor([1, 1, unit, unit, 1, 1]).log()

    def forward(self, features: Tensor, whole: Tensor) -> tuple[Tensor, ...]:
        cells = features.reshape(-1, len(self.cells), self.maps.shape[1])
        maps = (self.maps @ cells.transpose(1, 2)).softmax(2)
        # One product and a sum are quicker than 68 small matrix products.
        read = ((maps @ cells).unsqueeze(1) * self.weight).sum(3).transpose(1, 2) + self.bias
        offsets, logs, slope, hidden = torch.split(read, [2, 2, 1, 1], 2)
        x, y = torch.split(logs.exp(), [1, 1], 2)
        roots = torch.cat([x, x * 0, x * slope, y], 2).view(-1, len(self.maps), 2, 2)
        upright, others, yaw = torch.split(self.whole(whole.flatten(1)), [1, NO_FACE, 1], 1)
        face = upright - others.logsumexp(1, keepdim=True)
        quarters = torch.cat([upright, others], 1).argmax(1) % NO_FACE
        peaks = maps @ self.cells + offsets
        return peaks, roots, hidden.squeeze(2), face, quarters, (yaw * YAW_UNIT).clamp(-90, 90)


class _DetectorHead(nn.Module):
    def __init__(self, network: DetectorNetwork) -> None:
        super().__init__()
        self.heads = network.heads

    def forward(self, *levels: Tensor) -> tuple[Tensor, ...]:
        pairs = zip(self.heads, levels, strict=True)
        # Adding the bias to whole planes is several times as fast as adding it to each cell.
        return tuple(
            (level @ head.get_parameter("weight").T).permute(0, 3, 1, 2)
            + head.get_parameter("bias").view(-1, 1, 1)
            for head, level in pairs
        )


def export(network: Served, samples: Sequence[Pixels], path: Path) -> None:
    """Batches of `samples` set the ranges of int8."""
    network = copy.deepcopy(network)
    body = _Body(network.cpu().eval())
    match network:
        case LandmarkNetwork():
            outputs = ["peaks", "roots", "hidden", "face", "quarters", "yaw"]
            _export(body, _LandmarkHead(network), outputs, [0], samples, path)
        case DetectorNetwork():
            outputs = ["fine", "middle", "coarse"]
            _export(body, _DetectorHead(network), outputs, [0, 1, 2], samples, path)
        case VerifierNetwork():
            head = nn.Sequential(nn.Flatten(), network.head)
            _export(body, head, ["answers"], [0], samples, path)


def _export(
    body: nn.Module,
    head: nn.Module,
    outputs: list[str],
    free_axes: list[int],
    samples: Sequence[Pixels],
    path: Path,
) -> None:
    side = samples[0].shape[1]
    example = torch.zeros(2, side, side // 4, 12)
    levels = body(example)
    names = [f"level_{i}" for i in range(len(levels))]
    first = _in_int8(_traced(body, [example], ["pixels"], names, free_axes), samples)
    second = _traced(head, levels, names, outputs, free_axes)
    first.ir_version = second.ir_version
    links = [(name, name) for name in names]
    onnx.save(onnx.compose.merge_models(first, second, links, prefix2="head/"), path)


def _traced(
    module: nn.Module,
    examples: Sequence[Tensor],
    inputs: list[str],
    outputs: list[str],
    free_axes: list[int],
) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor writes the trainer's file paths
        # into the model.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(examples),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {i: f"{name}_{i}" for i in free_axes} for name in inputs},
        )
    return onnx.load_from_string(file.getvalue())


def _in_int8(model: onnx.ModelProto, samples: Sequence[Pixels]) -> onnx.ModelProto:
    import_onnxruntime()
    from onnxruntime import quantization

    feeds = (
        {"pixels": batch.reshape(*batch.shape[:2], -1, 12) - np.float32(128)} for batch in samples
    )

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    (centred,) = (node.output[0] for node in model.graph.node if "pixels" in node.input)
    as_bytes = {"scale": np.array(1, np.float32), "zero_point": np.array(128, np.uint8)}
    with tempfile.TemporaryDirectory() as scratch:
        plain, path = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        onnx.save(model, plain)
        quantization.quant_pre_process(plain, plain, skip_symbolic_shape=True)
        quantization.quantize_static(
            plain,
            path,
            Samples(),
            quant_format=quantization.QuantFormat.QOperator,
            per_channel=True,
            # Without VNNI, full-range weights overflow the 16-bit sums.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={
                "CalibMovingAverage": True,
                "TensorQuantOverrides": {centred: [as_bytes]},
            },
        )
        model = onnx.load(path)
    _take_bytes(model.graph, centred)
    _double_by_copying(model.graph)
    del model.graph.value_info[:]
    return model


def _take_bytes(graph: onnx.GraphProto, centred: str) -> None:
    """A centred pixel's int8 form is the photo's own byte, so the graph can take that as it is."""
    (quantise,) = (node for node in graph.node if centred in node.input)
    (transpose,) = (node for node in graph.node if centred in node.output)
    transpose.input[0], transpose.output[0] = "rows", quantise.output[0]
    graph.node.remove(quantise)
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([0, 0, -1, 12]), "rows_shape"))
    graph.node.insert(0, onnx.helper.make_node("Reshape", ["pixels", "rows_shape"], ["rows"]))
    shape: list[str | int] = ["n", "height", "width", 3]
    graph.input[0].CopyFrom(
        onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, shape)
    )


def _double_by_copying(graph: onnx.GraphProto) -> None:
    """Replace each Resize by copies of whole cells and rows, which are several times as fast."""
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 2, 2, 1]), "doubling"))
    nodes = []
    for node in graph.node:
        if node.op_type != "Resize":
            nodes.append(node)
            continue
        grid, cells, rows, shape, wanted, doubled = (f"{node.name}/{i}" for i in range(6))
        make = onnx.helper.make_node
        nodes += [
            make("Transpose", node.input[:1], [grid], perm=[0, 2, 3, 1]),
            make("Concat", [grid, grid], [cells], axis=3),
            make("Concat", [cells, cells], [rows], axis=2),
            make("Shape", [grid], [shape]),
            make("Mul", [shape, "doubling"], [wanted]),
            make("Reshape", [rows, wanted], [doubled]),
            make("Transpose", [doubled], node.output, perm=[0, 3, 1, 2]),
        ]
    used = {name for node in nodes for name in node.input}
    constants = [constant for constant in graph.initializer if constant.name in used]
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(constants)
