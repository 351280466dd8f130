"""Each module against PyTorch's, forward and backward, over seeded shapes, layouts, magnitudes and
values that are not finite."""

import copy
import math
import random

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

import kernelsweep.torch as ours  # noqa: E402

pytestmark = [
    pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]),
    pytest.mark.filterwarnings("ignore:reduction"),
]
ROUNDS = 40


def drawn(rng, shape, device, decades=0):
    """In any order of its axes. Each sample has a magnitude of its own, within these decades."""
    order = rng.sample(range(len(shape)), len(shape))
    tensor = torch.randn([shape[axis] for axis in order], device=device)
    tensor = tensor.permute([order.index(axis) for axis in range(len(shape))])
    for sample in tensor:
        sample *= 10 ** rng.uniform(-decades, decades)
    return tensor


def spoil(rng, tensor):
    if rng.random() < 0.4:
        tensor[tuple(map(rng.randrange, tensor.shape))] = rng.choice(
            [math.nan, math.inf, -math.inf]
        )
    return tensor


def outcomes(module, inputs, g, dtype):
    """The output, and the gradients of the inputs and the parameters."""
    inputs = [each.detach().to(dtype).requires_grad_(each.dim() > 1) for each in inputs]
    output = module(*inputs)
    varied = [each for each in inputs if each.requires_grad] + list(module.parameters())
    return [output, *torch.autograd.grad(output, varied, g.to(dtype))]


def assert_agree(got, wanted, scale, tolerance):
    """What is not finite must be so in both."""
    finite = wanted.isfinite()
    assert torch.equal(got.isfinite(), finite)
    assert ((got - wanted).abs() <= tolerance * scale + 1e-37)[finite].all()


@pytest.mark.parametrize("name", ["L1Loss", "KLDivLoss", "CosineEmbeddingLoss"])
def test_losses(device, name):
    rng = random.Random(name)
    for _ in range(ROUNDS):
        shape = rng.choice([1, 3, 20]), rng.choice([2, 7, 130])
        inputs = [drawn(rng, shape, device, decades=4) for _ in range(2)]
        if name == "KLDivLoss":
            inputs[1] = drawn(rng, shape, device).relu()
        spoil(rng, inputs[0])
        if name == "CosineEmbeddingLoss":
            inputs.append(torch.randint(-1, 3, shape[:1], device=device))
        reduction, g = (
            rng.choice(["mean", "sum"]),
            torch.tensor(10 ** rng.uniform(-9, 9)).to(device),
        )
        got = outcomes(getattr(ours, name)(reduction=reduction), inputs, g, torch.float32)
        wanted = outcomes(getattr(nn, name)(reduction=reduction), inputs, g, torch.float64)
        for mine, theirs in zip(got, wanted, strict=True):
            largest = theirs.nan_to_num(0, 0, 0).abs().amax(-1, keepdim=theirs.dim() > 0)
            assert_agree(mine, theirs, largest, 2e-3)


def random_layer(rng, name, device):
    sizes = rng.choice([1, 5, 24]), rng.choice([1, 3, 16])
    options = dict(bias=rng.random() < 0.5, device=device)
    if name == "Linear":
        return ours.Linear(*sizes, **options), (sizes[0],)
    layer = ours.Conv2d(*sizes, rng.choice([1, 3]), rng.choice([1, 2]), **options)
    return layer, (sizes[0], rng.randint(3, 9), rng.randint(3, 9))


@pytest.mark.parametrize("name", ["Linear", "Conv2d"])
def test_layers(device, name, references_on_the_cpu):
    """Each element is held to the sum of the magnitudes of its own terms, with each operand's
    largest in that sample or filter."""
    rng = random.Random(name)
    for _ in range(ROUNDS):
        layer, sample = random_layer(rng, name, device)
        x = drawn(rng, (rng.choice([1, 6]), *sample), device, decades=8)
        with torch.no_grad():
            layer.weight.copy_(drawn(rng, layer.weight.shape, device, decades=2))
            g = drawn(rng, layer(x).shape, device, decades=3) * rng.choice([1, 1e-22])
        exact = copy.deepcopy(layer).double()
        exact.__class__ = getattr(nn, name)
        bound = copy.deepcopy(exact)
        for each in bound.parameters():
            each.data.abs_()
        scales = outcomes(bound, [x.abs()], g.abs(), torch.float64)
        spoil(rng, x)
        got, wanted = outcomes(layer, [x], g, torch.float32), outcomes(exact, [x], g, torch.float64)
        for mine, theirs, scale in zip(got, wanted, scales, strict=True):
            assert_agree(mine, theirs, scale + 1e-3 * theirs.nan_to_num(0, 0, 0).abs(), 4e-3)
