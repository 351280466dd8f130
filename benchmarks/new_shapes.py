"""Time `kernelsweep.load` at shapes that nothing was tuned on, against the best library, on a GPU.

python benchmarks/new_shapes.py SEED [gemm_fp16] [matmul] [conv2d_fp16]

Run it in an empty folder to use only the published results. The products draw 60 shapes from their
declared ranges, and meet the best of cuBLASLt's first eight algorithms. The convolution takes the
layers of ResNet-50 at batch 64, and meets the best of cuDNN's engines. Shapes that were tuned on
are passed over.
"""

import argparse
import json
import statistics
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice
from typing import Any

import cupy
import numpy as np
import torch
from graph_timing import Call, copies_for, in_graphs

import kernelsweep
from kernelsweep.core.libraries import as_tensor
from kernelsweep.core.named_arguments import call, parameters
from kernelsweep.core.paths import SHIPPED
from kernelsweep.core.records import assignments
from kernelsweep.declaration import catalogue, problem
from kernelsweep.declaration.operation import Case
from kernelsweep.declaration.space import configurations
from kernelsweep.results.locations import published_folders
from kernelsweep.results.tables import rows_of_operation

SHAPES = 60
RIVALS = dict(gemm_fp16="cublaslt_matmul", matmul="cublaslt_matmul", conv2d_fp16="cudnn")


def resnet_layers() -> Iterator[dict[str, int]]:
    """Each distinct one. A stage's first 3 x 3 convolution has its stride."""
    layers = [(224, 3, 64, 7, 2)]
    for stage in range(4):
        side, width, stride = 56 >> stage, 64 << stage, 2 if stage else 1
        before = side * stride, width * stride
        layers += [(*before, width, 1, 1), (before[0], width, width, 3, stride)]
        layers += [(*before, 4 * width, 1, stride), (side, width, 4 * width, 1, 1)]
        layers += [(side, 4 * width, width, 1, 1), (side, width, width, 3, 1)]
    for side, channels, filters, window, stride in dict.fromkeys(layers):
        yield dict(
            batch=64, height=side, width=side, channels=channels, filters=filters,
            window_height=window, window_width=window, stride=stride, padding=window // 2,
        )  # fmt: skip


def ratio_at(operation: kernelsweep.Operation, shape: dict[str, Any]) -> float:
    kernel, rival = kernelsweep.load(operation.name), operation.baselines[RIVALS[operation.name]]
    values = {**operation.defaults, **shape}
    inputs = problem.make_inputs(operation, Case("", values), 0, cupy)
    keywords = {name: values[name] for name in kernel.matcher.accepted & values.keys()}
    operands = {name: cupy.asarray(each) for name, each in inputs.items()}
    operands[next(iter(operation.outputs))] = kernel(**operands, **keywords)
    turns = range(copies_for(sum(each.nbytes for each in operands.values())))
    copies = [{name: each.copy() for name, each in operands.items()} for _ in turns]

    contenders: dict[object, list[Call]] = {}
    contenders["ours"] = [partial(kernel, **each, **keywords) for each in copies]
    given = copies
    if "torch" in parameters(rival.function):
        given = [{n: as_tensor(a) for n, a in each.items()} | {"torch": torch} for each in copies]
    for number, choice in enumerate(configurations(rival, values)):
        with suppress(kernelsweep.Unavailable):
            contenders[number] = [call(rival.function, values | choice | each) for each in given]
    times = in_graphs(contenders)
    ours, theirs = times.pop("ours"), min(times.values())
    config = " ".join(map(str, kernel.choice(**operands, **keywords).config.values()))
    print(f"{theirs / ours:5.2f}x {ours:8.1f} µs  {assignments(shape)}  [{config}]", flush=True)
    return theirs / ours


def tuned_shapes(operation: kernelsweep.Operation) -> list[dict[str, Any]]:
    """Its sizes, and whatever a published chooser has met."""
    tables = (each / "shapes.parquet" for each in published_folders())
    rows = (row for each in tables for row in rows_of_operation(each, operation.name))
    sizes = [dict(each.dimensions) for each in operation.cases("default", "gpu")]
    return sizes + [json.loads(row["dimensions"]) for row in rows]


def compare(name: str, seed: int) -> None:
    operation, rng = catalogue.load(SHIPPED / "kernels" / name), np.random.default_rng(seed)
    ranges, tuned = operation.ranges, tuned_shapes(operation)
    assert callable(ranges)
    offered = resnet_layers() if name == "conv2d_fp16" else (ranges(rng) for _ in count())
    plain = ({key: np.asarray(value).item() for key, value in each.items()} for each in offered)
    new = (each for each in plain if not any(each.items() <= own.items() for own in tuned))
    shapes = list(islice(new, SHAPES))
    ratios = [ratio_at(operation, shape) for shape in shapes]
    mean = statistics.geometric_mean(ratios)
    print(f"{name}: mean {mean:.3f}x, worst {min(ratios):.2f}x, over {len(ratios)} shapes\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("operations", nargs="*", metavar="operation", help=", ".join(RIVALS))
    arguments = parser.parse_args()
    if unknown := set(arguments.operations) - set(RIVALS):
        parser.error(f"unknown operation {min(unknown)}")
    print(torch.cuda.get_device_name())
    for each in arguments.operations or RIVALS:
        compare(each, arguments.seed)
