"""The ways to run a twin for inference. Each turns a batch into a call that is ready to time."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor

from .base import Batch, Twin

Runtime = Callable[[Batch], Callable[[], list[Any]]]


class Network(torch.nn.Module):
    """A twin as the module that freezing and export need."""

    def __init__(self, twin: Twin) -> None:
        super().__init__()
        self.twin = twin
        self.weights = torch.nn.ParameterList(twin.weights.values())
        self.eval().requires_grad_(False)

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        return self.twin.heads(dict(zip(self.twin.inputs, inputs, strict=True)))

    def inputs(self, batch: Batch) -> list[Tensor]:
        chosen = (batch[name] for name in self.twin.inputs)
        return [x.to(self.weights[0].dtype) if x.is_floating_point() else x for x in chosen]


def varying_axes(twin: Twin, batches: list[Batch]) -> list[list[int]]:
    shapes = ([batch[name].shape for batch in batches] for name in twin.inputs)
    return [
        [axis for axis, sizes in enumerate(zip(*each, strict=True)) if len(set(sizes)) > 1]
        for each in shapes
    ]


def eager(twin: Twin) -> Runtime:
    network = Network(twin)
    return lambda batch: functools.partial(network.forward, network.inputs(batch))


def compiled(twin: Twin, batches: list[Batch]) -> Runtime:
    """With frozen weights, which are then packed, and with batch norm folded into them."""
    torch._inductor.config.freezing = True
    network, axes = Network(twin), varying_axes(twin, batches)
    forward = torch.compile(network, dynamic=False, fullgraph=True)

    def prepare(batch: Batch) -> Callable[[], list[Any]]:
        inputs = network.inputs(batch)
        for tensor, varying in zip(inputs, axes, strict=True):
            torch._dynamo.maybe_mark_dynamic(tensor, varying)
        return functools.partial(forward, inputs)

    return prepare


def export(twin: Twin, batches: list[Batch], file: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    network = Network(twin)
    free = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in varying_axes(twin, batches)]
    example = (network.inputs(batches[len(batches) // 2]),)
    torch.onnx.export(
        network, example, file, input_names=twin.inputs, dynamic_shapes=(free,), verbose=False
    )


def quantise(file: Path) -> Path:
    """As in chessformer: the linear layers alone, with their inputs scaled as they come."""
    from onnxruntime.quantization import quantize_dynamic

    quantised = file.with_suffix(".int8.onnx")
    logging.disable(logging.WARNING)
    options = {"DefaultTensorType": 1}
    quantize_dynamic(file, quantised, ["MatMul", "Gemm"], per_channel=True, extra_options=options)
    return quantised


def onnx_runtime(file: Path, threads: int) -> Runtime:
    import onnxruntime  # Only these rows need it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    names = [wanted.name for wanted in session.get_inputs()]
    return lambda batch: functools.partial(
        session.run, None, {name: batch[name].numpy() for name in names}
    )
