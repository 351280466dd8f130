"""Time the modules of `kernelsweep.torch` beside PyTorch's on a GPU, forward and backward.

python benchmarks/modules.py [single] [gpt] [compiled]
"""

import copy
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from applications import microseconds, run_parts
from graph_timing import copies_for, in_graphs
from torch import Tensor, nn

import kernelsweep.torch as ours

CASES: list[tuple[str, tuple[Any, ...], tuple[int, ...], torch.dtype]] = [
    *(
        ("Linear", (inputs, outputs), (rows, inputs), dtype)
        for dtype in (torch.float16, torch.bfloat16)
        for rows, inputs, outputs in ((4096, 4096, 4096), (8192, 768, 3072), (64, 1024, 1024))
    ),
    ("Conv2d", (128, 128, 3, 1, 1), (64, 128, 56, 56), torch.float16),
    ("Conv2d", (512, 512, 3, 1, 1), (64, 512, 7, 7), torch.float16),
    ("RMSNorm", (4096,), (16384, 4096), torch.bfloat16),
    ("Softmax", (-1,), (16384, 4096), torch.bfloat16),
    ("CrossEntropyLoss", (), (8192, 50257), torch.bfloat16),
]
VOCABULARY, WIDTH, DEPTH, HEADS, BATCH, TOKENS = 50304, 768, 12, 12, 8, 1024
STEPS = 50


def single() -> Iterator[str]:
    """Microseconds of ours, and the ratio: from plain Python, and in a CUDA graph."""

    def step(module: nn.Module, x: Tensor, others: list[Tensor], g: Tensor) -> object:
        return torch.autograd.grad(module(x, *others), [x, *module.parameters()], g)

    ratios = []
    for name, arguments, shape, dtype in CASES:
        layout = torch.channels_last if len(shape) == 4 else torch.preserve_format
        x = torch.randn(shape, device="cuda", dtype=dtype).to(memory_format=layout)
        labels = [torch.randint(shape[1], shape[:1], device="cuda")] if "Loss" in name else []
        calls: dict[str, Any] = {}
        for library in (ours, nn):
            module = getattr(library, name)(*arguments).to("cuda", dtype, memory_format=layout)
            g = torch.randn_like(module(x, *labels))
            inputs = [x.clone().requires_grad_() for _ in range(copies_for(4 * x.nbytes))]
            calls[library.__name__] = [partial(step, module, each, labels, g) for each in inputs]
        plain, graphs = microseconds(calls, 10, wait=True), list(in_graphs(calls).values())
        ratios.append(graphs[1] / graphs[0])
        shown = "  ".join(f"{mine:7.0f} {theirs / mine:5.2f}x" for mine, theirs in (plain, graphs))
        yield f"{name:17}{shape!s:20}{dtype!s:16}{shown}"
    yield f"mean in a graph {statistics.geometric_mean(ratios):.2f}x"


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        layers = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.RMSNorm(WIDTH), *layers)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.mix(x).view(BATCH, TOKENS, 3, HEADS, -1).unbind(2)
        q, k, v = (each.transpose(1, 2) for each in parts)
        heads = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(heads.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Gpt(nn.Module):
    """124 million parameters."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(TOKENS, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)), nn.RMSNorm(WIDTH))
        self.head, self.loss = nn.Linear(WIDTH, VOCABULARY, bias=False), nn.CrossEntropyLoss()
        self.head.weight = self.words.weight
        for each in (self.words, self.places):
            nn.init.normal_(each.weight, std=0.02)

    def forward(self, tokens: Tensor, following: Tensor) -> Tensor:
        logits = self.head(self.blocks(self.words(tokens) + self.places.weight))
        return self.loss(logits.flatten(0, 1), following.flatten())


def training(compiles: bool) -> Iterator[str]:
    def trainer(model: Gpt, history: list[Tensor]) -> Callable[[], None]:
        optimiser = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
        run = torch.compile(model, fullgraph=True) if compiles else model

        def step() -> None:
            text = texts[len(history) % STEPS]
            loss = run(text[:, :-1], text[:, 1:])
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            history.append(loss.detach())

        return step

    torch.manual_seed(0)
    # With frequencies as in a language, so that there is something to learn.
    texts = (VOCABULARY ** torch.rand(STEPS, BATCH, TOKENS + 1, device="cuda")).long() - 1
    with torch.device("cuda"):
        theirs = Gpt().bfloat16()
    swapped = len(ours.swap(mine := copy.deepcopy(theirs)))
    histories: dict[str, list[Tensor]] = {"ours": [], "theirs": []}
    steps: dict[str, Any] = {
        key: [trainer(model, histories[key])]
        for key, model in zip(histories, (mine, theirs), strict=True)
    }
    times = microseconds(steps, STEPS // 10, wait=True)
    first, second = (torch.stack(each).float() for each in histories.values())
    yield f"{swapped} modules swapped: {times[0] / 1e3:.2f} ms a step, {times[1] / times[0]:.3f}x"
    yield (
        f"loss {first[0]:.2f} -> {first[-1]:.2f}, PyTorch's {second[0]:.2f} -> {second[-1]:.2f}; "
        f"at most {((first - second).abs() / second).max():.1%} apart in {len(first)} steps"
    )


def gpt() -> Iterator[str]:
    """A training step of a GPT in bfloat16, with the modules swapped, against eager PyTorch."""
    return training(compiles=False)


def compiled() -> Iterator[str]:
    """The same, both under torch.compile."""
    return training(compiles=True)


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    run_parts(__doc__, single, gpt, compiled)
