"""`kernelsweep.torch` against PyTorch's own modules in float64."""

import copy
import inspect
import math
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

import kernelsweep  # noqa: E402
import kernelsweep.torch as ours  # noqa: E402
from kernelsweep.runtime import libraries  # noqa: E402

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
HALF_TOLERANCE = 4e-3  # two operands and a result, each rounded to 11 bits


def error(got, wanted):
    """Infinite for a NaN, which Python's `max` would drop unless it came first."""
    assert got.shape == wanted.shape
    size = wanted.abs() + wanted.square().mean().sqrt()
    worst = ((got - wanted).abs() / size.double().clamp(min=1e-300)).max().item()
    return math.inf if math.isnan(worst) else worst


def check_loss(name, options, inputs, wanted=(True, True)):
    results = []
    for module, dtype in ((ours, torch.float32), (nn, torch.float64)):
        a, b = (
            x.to(dtype).detach().requires_grad_(w) for x, w in zip(inputs, wanted, strict=False)
        )
        loss = getattr(module, name)(**options)(a, b, *inputs[2:])
        results.append(
            [loss, *torch.autograd.grad(3 * loss, [x for x in (a, b) if x.requires_grad])]
        )
    assert max(map(error, *results)) < 1e-5


def check_layer(layer, x, gradient_size=1.0):
    """PyTorch gets our ReLU's mask: next to zero, rounding would decide it."""
    exact = copy.deepcopy(layer).double()
    x, wide = x.requires_grad_(), x.detach().double().requires_grad_()
    y, wanted = layer(x), getattr(nn, type(layer).__name__).forward(exact, wide)
    assert y.dtype == x.dtype
    assert error(y, wanted.relu() if layer.relu else wanted) < HALF_TOLERANCE
    g = gradient_size * torch.randn_like(y)
    found = torch.autograd.grad(y, [x, *layer.parameters()], g)
    g = g * (y > 0) if layer.relu else g
    right = torch.autograd.grad(wanted, [wide, *exact.parameters()], g.double())
    assert max(map(error, found, right)) < HALF_TOLERANCE


@pytest.mark.parametrize("position", [0, 1])
def test_a_nan_in_either_gradient_fails_the_check(position, monkeypatch):
    right = ours.losses._Loss.backward

    def spoiled(ctx, g):
        gradients = right(ctx, g)
        gradients[1 + position][3] = math.nan
        return gradients

    monkeypatch.setattr(ours.losses._Loss, "backward", staticmethod(spoiled))
    with pytest.raises(AssertionError, match="inf < 1e-05"):
        check_loss("L1Loss", {}, torch.randn(2, 9))


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name[0].isupper()])
def test_signatures_are_pytorchs(name):
    def positional(function):
        found = inspect.signature(function).parameters.values()
        return [(each.name, each.default) for each in found if each.kind != each.KEYWORD_ONLY]

    mine, theirs = getattr(ours, name), getattr(nn, name)
    assert positional(mine) == positional(theirs)
    assert positional(mine.forward) == positional(theirs.forward)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("wanted", [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("shape", [(), (3, 5, 7), (301, 997)])
def test_l1_and_kl(device, shape, wanted):
    a, b = torch.randn(2, *shape, device=device)
    for reduction in ("mean", "sum"):
        check_loss("L1Loss", dict(reduction=reduction), (a, b), wanted)
    for reduction in ("mean", "sum", "batchmean"):
        check_loss("KLDivLoss", dict(reduction=reduction), (-a.abs() - 3, b.sigmoid()), wanted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(7,), (1, 33), (301, 1001), (5, 40_000), (4099, 12)])
def test_cosine(device, shape):
    a, b = torch.randn(2, *shape, device=device)
    labels = torch.randint(2, shape[:-1], device=device) * 2 - 1
    check_loss("CosineEmbeddingLoss", {}, (a, b, labels))
    options = dict(margin=-0.3, reduction="sum")
    check_loss("CosineEmbeddingLoss", options, (a, b, labels.float()), (True, False))


@pytest.mark.parametrize("device", DEVICES)
def test_losses_take_strided_and_broadcast_tensors(device):
    a, b = torch.rand(9, 5, device=device).t(), torch.rand(1, 9, device=device)
    check_loss("L1Loss", {}, (a, b))
    check_loss("KLDivLoss", dict(reduction="batchmean"), (-b - 3, a))
    check_loss("CosineEmbeddingLoss", {}, (a, b, torch.ones(1, device=device)))


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_linear(device, bias, relu):
    for shape, n in (((1, 1), 1), ((3, 67, 131), 5), ((16,), 24), ((520, 256), 384)):
        for scaling in (True, False):
            layer = ours.Linear(shape[-1], n, bias, device, relu=relu, dynamic_scaling=scaling)
            check_layer(layer, torch.randn(shape, device=device))


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("bias", "relu"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 31, 31), dict(out_channels=10, kernel_size=7, stride=2, padding=3)),
        ((3, 72, 13, 20), dict(out_channels=136, kernel_size=(3, 2), padding=(1, 0))),
        ((5, 9, 8), dict(out_channels=1, kernel_size=1, stride=3, padding=2)),
        ((4, 64, 14, 14), dict(out_channels=64, kernel_size=3, padding="same")),
        ((1, 2, 6, 7), dict(out_channels=3, kernel_size=3, padding=1, padding_mode="reflect")),
        ((2, 3, 6, 7), dict(out_channels=4, kernel_size=(2, 4), padding="same")),
        ((2, 3, 6, 7), dict(out_channels=4, kernel_size=(2, 3), padding="valid")),
    ],
)
def test_convolution(device, shape, options, bias, relu):
    for scaling in (True, False):
        extras = dict(bias=bias, device=device, relu=relu, dynamic_scaling=scaling)
        check_layer(ours.Conv2d(shape[-3], **options, **extras), torch.randn(shape, device=device))


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("size", [0, 1e-12, 1e12])
def test_dynamic_scaling_makes_magnitudes_irrelevant(device, size, bias):
    x = size * torch.randn(4, 8, 9, 33, device=device)
    check_layer(ours.Linear(33, 17, bias, device), x, size or 1)
    check_layer(ours.Conv2d(8, 16, 3, bias=bias, device=device), x, size or 1)


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
def test_layers_keep_float16_and_the_memory_format(device):
    x = torch.randn(2, 8, 9, 16, device=device)
    convolution = ours.Conv2d(8, 16, 3, device=device)
    for layout in (torch.contiguous_format, torch.channels_last):
        assert convolution(x.to(memory_format=layout)).is_contiguous(memory_format=layout)
    check_layer(convolution.half(), x.half())
    check_layer(ours.Linear(16, 8, device=device, dtype=torch.float16), x.half())
    assert not ours.Linear(16, 8, device=device)(x / 0).isfinite().any()


@pytest.mark.gpu
def test_a_small_network_trains_to_the_same_loss():
    device = "cuda"
    x = torch.randn(256, 3, 9, 9, device=device)
    target = x.mean((2, 3)).mul(9).sin().repeat(2, 1)
    x, target = x.repeat(2, 1, 1, 1), target + 0.2 * torch.randn_like(target)  # a floor of noise
    losses = []
    for module in (ours, nn):
        torch.manual_seed(1)
        layers = module.Conv2d(3, 8, 3), nn.ReLU(True), nn.Flatten(), module.Linear(392, 33)
        network = nn.Sequential(*layers, nn.ReLU(True), module.Linear(33, 3)).to(device)
        optimiser, history = torch.optim.SGD(network.parameters(), 0.05, momentum=0.9), []
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 100)
        for _ in range(100):
            optimiser.zero_grad()
            history.append(module.L1Loss()(network(x), target))
            history[-1].backward()
            optimiser.step()
            schedule.step()
        losses.append((history[0].item(), torch.stack(history[-10:]).mean().item()))
    assert losses[0][1] < 0.5 * losses[0][0]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


@pytest.mark.gpu
def test_forward_and_backward_in_one_graph():
    layer, loss = ours.Linear(40, 24, device="cuda", relu=True), ours.L1Loss()
    x, target = torch.randn(50, 40, device="cuda"), torch.randn(50, 24, device="cuda")

    def gradient():
        return torch.autograd.grad(loss(layer(x), target), layer.weight)[0]

    gradient()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = gradient()
    x.normal_()
    graph.replay()
    assert error(captured, gradient()) < 1e-5


@pytest.mark.parametrize("name", ["L1Loss", "KLDivLoss", "CosineEmbeddingLoss"])
def test_a_loss_compiles_into_one_graph_and_takes_autocast(name):
    a, b = torch.rand(5, 8, requires_grad=True), torch.rand(5, 8, requires_grad=True)
    labels = [torch.tensor([1, -1, 1, 1, -1])] * (name == "CosineEmbeddingLoss")

    def step(library):
        module = getattr(library, name)(reduction="sum")
        return lambda a, b: module(a @ torch.eye(8), b, *labels)

    compiled = torch.compile(step(ours), fullgraph=True, backend="aot_eager")
    for is_cast in (False, True):
        with torch.autocast("cpu", enabled=is_cast):
            losses = [each(a, b) for each in (step(torch.nn), step(ours), compiled)]
        theirs, *own = [(each, *torch.autograd.grad(each, (a, b))) for each in losses]
        torch.testing.assert_close(own, [theirs] * 2, rtol=1e-2 if is_cast else 1e-5, atol=1e-5)


def test_a_loss_keeps_a_narrow_type_outside_autocast():
    a, b = torch.rand(2, 99, dtype=torch.bfloat16)
    torch.testing.assert_close(ours.L1Loss()(a, b), torch.nn.L1Loss()(a, b))


def test_a_tensor_on_a_gpu_runs_on_pytorchs_current_stream():
    current = {0: 7}
    fake = SimpleNamespace(
        **{
            name: getattr(torch, name) for name in ("Tensor", "overrides", "jit", "is_grad_enabled")
        },
        _C=SimpleNamespace(_cuda_getCurrentRawStream=current.get),
    )
    find = libraries.PyTorch(fake).stream_finder(1)
    for handle in (1000, 1003, 1000):
        current[1] = handle
        assert find() == handle


def test_load_takes_tensors_on_the_cpu():
    add, a = kernelsweep.load("vector_add"), torch.arange(99.0)
    assert torch.equal(add(a, a), 2 * a)
    assert torch.equal(add(a[1:], a[:-1].numpy()), a[1:] + a[:-1])
    for b, message in (
        (a.bfloat16(), "bfloat16"),
        (a.repeat(2)[::2], "contiguous"),
        (a.to_sparse(), "sparse"),
        (a.to("meta"), "on the device meta"),
    ):
        with pytest.raises(ValueError, match=message):
            add(a, b)


ONES = torch.ones(2, 2, requires_grad=True)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ours.L1Loss(reduction="none"), "reduction='none'"),
        (lambda: ours.CosineEmbeddingLoss(reduce=False), "reduction='none'"),
        (lambda: ours.KLDivLoss(log_target=True), "log_target"),
        (lambda: setattr(ours.KLDivLoss(), "log_target", True), "log_target"),
        (lambda: setattr(ours.L1Loss(), "reduction", "batchmean"), "it takes 'mean', 'sum'"),
        (lambda: ours.Conv2d(4, 4, 3, dilation=2), "dilation"),
        (lambda: ours.Conv2d(4, 4, 3, groups=2), "groups"),
        (lambda: ours.Conv2d(4, 4, 3, stride=(1, 2)), "stride"),
        (lambda: ours.Conv2d(1, 1, 3)(ONES[None]), "larger than the padded input"),
        (lambda: ours.Linear(2, 2, dtype=torch.float64), "float64"),
        (lambda: ours.CrossEntropyLoss(label_smoothing=0.1), "label_smoothing"),
        (lambda: ours.CrossEntropyLoss(ONES[0].detach()), "weight"),
        (lambda: ours.CrossEntropyLoss()(ONES, ONES), "targets of torch.float32"),
        (lambda: ours.CrossEntropyLoss()(ONES, torch.tensor([0])), "do not fit"),
        (lambda: ours.RMSNorm(3)(ONES), r"ending in \(3,\)"),
        (lambda: ours.Softmax()(ONES), "dim=None"),
        (lambda: ours.Linear(3, 2)(ONES), r"shape \(2, 2\)"),
        (lambda: ours.Linear(2, 2)(ONES), "on the CPU"),
        (lambda: ours.L1Loss()(ONES.double(), ONES.double()), "float64"),
        (lambda: ours.L1Loss()(ONES[:0], ONES[:0]), "empty"),
        (lambda: ours.CosineEmbeddingLoss()(ONES, ONES, ONES), "shapes"),
        (lambda: ours.L1Loss()(ONES, ONES).backward(create_graph=True), "create_graph"),
        (lambda: torch.func.vmap(ours.L1Loss())(ONES, ONES), "transforms of torch.func"),
        (lambda: torch.func.grad(ours.L1Loss())(ONES, ONES), "transforms of torch.func"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_is_not_supported_is_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
