"""Measure `kernelsweep.load` and `kernelsweep.torch` on a GPU, against PyTorch.

python benchmarks/applications.py [accuracy] [training] [overhead] [losses]

Run it in a project's folder to use that project's winners.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import torch
from torch import Tensor, nn

import kernelsweep
import kernelsweep.torch as ours

randn = partial(torch.randn, device="cuda")

LOSSES = {"L1Loss": "mean", "KLDivLoss": "batchmean", "CosineEmbeddingLoss": "mean"}


def loss_inputs(name: str, rows: int, columns: int) -> list[Tensor]:
    a, b = randn(2, rows, columns).unbind()
    if name == "KLDivLoss":
        return [a.log_softmax(1), b.softmax(1)]
    labels = [randn(rows).sign()] if name == "CosineEmbeddingLoss" else []
    return [a.clone(), b.clone(), *labels]


def error(got: Tensor, wanted: Tensor) -> Tensor:
    return ((got - wanted).abs() / (wanted.abs() + wanted.square().mean().sqrt())).max()


def accuracy() -> Iterator[str]:
    """The largest error of values and gradients against PyTorch in float64, at odd shapes."""
    cases: list[tuple[str, dict[str, Any], list[Tensor]]] = [
        *((name, dict(reduction=how), loss_inputs(name, 301, 997)) for name, how in LOSSES.items()),
        ("Linear", dict(in_features=1003, out_features=1001), [randn(999, 1003)]),
        (
            "Conv2d",
            dict(in_channels=3, out_channels=10, kernel_size=7, stride=2, padding=3),
            [randn(2, 3, 31, 31)],
        ),
    ]
    for name, options, inputs in cases:
        mine, theirs = (getattr(each, name)(**options).cuda() for each in (ours, nn))
        theirs.double().load_state_dict(mine.state_dict())
        results = []
        for module, dtype in ((mine, torch.float32), (theirs, torch.float64)):
            leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs[:2]]
            value = module(*leaves, *inputs[2:])
            gradients = torch.autograd.grad(value.square().sum(), [*leaves, *module.parameters()])
            results.append([value, *gradients])
        errors = torch.stack([*map(error, *results)])  # Python's `max` would drop a NaN
        yield f"{name:20} value {errors[0]:.1e}  gradients {errors[1:].max():.1e}"


def training() -> Iterator[str]:
    """The L1 loss of one small network from one start, on the same batches: first and last."""

    def with_relu(module: Any, layer: str, *arguments: int) -> list[nn.Module]:
        if module is ours:
            return [getattr(ours, layer)(*arguments, relu=True)]
        return [getattr(nn, layer)(*arguments), nn.ReLU()]

    steps = 300
    for module in (ours, nn):
        torch.manual_seed(0)
        network = nn.Sequential(
            *with_relu(module, "Conv2d", 3, 16, 3, 2, 1),
            nn.Flatten(),
            *with_relu(module, "Linear", 16 * 5 * 5, 67),
            module.Linear(67, 3),
        ).cuda()
        optimiser = torch.optim.SGD(network.parameters(), 0.05, momentum=0.9)
        schedule, history = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps), []
        for _ in range(steps):
            x = randn(255, 3, 9, 9)
            loss = module.L1Loss()(network(x), x.mean((2, 3)).mul(9).sin())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            history.append(loss.detach())
        yield f"{module.__name__:20} {history[0]:.4f} -> {torch.stack(history[-20:]).mean():.4f}"


def microseconds(
    calls: dict[str, list[Callable[[], object]]], count: int, wait: bool
) -> list[float]:
    """The median over interleaved batches, each of which cycles through a contender's calls."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, own) in itertools.product(range(10), calls.items()):
        batch, results = list(itertools.islice(itertools.cycle(own), count)), [None] * 3
        torch.cuda.synchronize()
        begun = time.perf_counter()
        for number, call in enumerate(batch):
            results[number % 3] = call()  # type: ignore[call-overload]
        if wait:
            torch.cuda.synchronize()
        samples[name].append((time.perf_counter() - begun) / count * 1e6)
    return [statistics.median(each[1:]) for each in samples.values()]


def overhead() -> Iterator[str]:
    """Microseconds on the host for a warm call. Outputs are fresh and all addresses change."""
    makers: dict[str, Callable[[], list[Tensor]]] = {
        "vector_add": lambda: [randn(2**20) for _ in range(2)],
        "l1_loss": lambda: [randn(2**20) for _ in range(2)],
        "gemm_fp16": lambda: [*(randn(1024, 1024).half() for _ in range(2)), randn(1)],
        "scaled_matmul": lambda: [randn(1024, 1024) for _ in range(2)],
    }
    x = randn(8)
    (add,) = microseconds({"add": [partial(torch.add, x, x)]}, 100, wait=False)
    yield f"{'torch.add, to compare':20} {add:.1f}"
    for name, make in makers.items():
        kernel, copies = kernelsweep.load(name), [make() for _ in range(4)]
        calls: dict[str, Any] = {
            "torch": [partial(kernel, *each) for each in copies],
            "cupy": [partial(kernel, *map(cupy.from_dlpack, each)) for each in copies],
        }
        tensors, arrays = microseconds(calls, 100, wait=False)
        with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream():
            sides = microseconds(calls, 100, wait=False)
        yield (
            f"{name:20} PyTorch {tensors:.1f}  CuPy {arrays:.1f}  "
            f"on other streams than the default {sides[0]:.1f} and {sides[1]:.1f}"
        )


def losses() -> Iterator[str]:
    """Microseconds for forward plus backward at 2^24 elements: ours, PyTorch eager, the ratio."""

    def step(module: nn.Module, inputs: list[Tensor]) -> None:
        for each in inputs:
            each.grad = None
        module(*inputs).backward()

    def captured(call: Callable[[], object]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            call()
            graph.capture_end()
        return graph.replay

    def compared(calls: dict[str, Any]) -> str:
        mine, eager = microseconds(calls, 20, wait=True)
        return f"{mine:4.0f} {eager:4.0f} {eager / mine:.2f}x"

    yield f"{'':30}{'in a CUDA graph':20}{'from Python':20}the same, backward on the calling thread"
    for name, reduction in LOSSES.items():
        copies = [loss_inputs(name, 4096, 4096) for _ in range(4)]  # 512 MB, so no cache helps
        for count in (1, 2):
            for inputs in copies:
                inputs[count - 1].requires_grad_()
            calls = {
                module.__name__: [partial(step, loss, inputs) for inputs in copies]
                for module in (ours, nn)
                for loss in [getattr(module, name)(reduction=reduction)]
            }
            threaded = compared(calls)
            with torch.autograd.set_multithreading_enabled(False):
                direct = compared(calls)
            graphs = compared({key: [*map(captured, own)] for key, own in calls.items()})
            yield f"{name:20}{count} grad    {graphs:20}{threaded:20}{direct}"


def run_parts(description: str | None, *functions: Callable[[], Iterator[str]]) -> None:
    """Those that the command line names, or else all."""
    parts = {each.__name__: each for each in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown part {min(unknown)}")
    print(torch.cuda.get_device_name())
    for part in chosen:
        for line in itertools.chain(["", parts[part].__doc__], parts[part]()):
            print(line, flush=True)


if __name__ == "__main__":
    torch.backends.cudnn.allow_tf32 = False
    run_parts(__doc__, accuracy, training, overhead, losses)
