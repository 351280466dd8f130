"""The modules in 16 bits, under `torch.compile` and autocast, and swapped into a model."""

import copy
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch_modules.test_torch import DEVICES, error  # noqa: E402

import kernelsweep.torch as ours  # noqa: E402

TOLERANCES = {torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
HALVES = [torch.float16, torch.bfloat16]
LAYERS = [
    ("Linear", (24, 40), (3, 7, 24)),
    ("Linear", (131, 5, False), (67, 131)),
    ("Conv2d", (8, 16, 3, 2, 1), (2, 8, 9, 12)),
]
ROWWISE = [
    ("RMSNorm", ((3, 11),), (5, 2, 3, 11)),
    ("RMSNorm", (1001, 0.5, False), (9, 1001)),
    ("Softmax", (-1,), (4, 3, 50)),
    ("Softmax", (0,), (130, 3)),
    ("CrossEntropyLoss", (), (33, 1001)),
    ("CrossEntropyLoss", (None, None, 2, None, "sum"), (3, 7, 4, 5)),
]


def pair(name, arguments, shape, device, dtype):
    """Our module and PyTorch's with the same parameters, and their inputs."""
    mine, theirs = (getattr(each, name)(*arguments).to(device, dtype) for each in (ours, nn))
    for each in mine.parameters():
        each.data.normal_()
    theirs.load_state_dict(mine.state_dict())
    inputs = [torch.randn(shape, device=device).to(dtype)]
    if name == "CrossEntropyLoss":
        inputs.append(torch.randint(shape[1], (shape[0], *shape[2:]), device=device))
        inputs[1][0] = theirs.ignore_index
    return mine, theirs, inputs


def outcomes(module, x, *others):
    x = x.detach().requires_grad_()
    y = module(x, *others)
    g = torch.arange(1, y.numel() + 1, device=x.device).sin().bfloat16().view(y.shape).to(y.dtype)
    return [y, *torch.autograd.grad(y, [x, *module.parameters()], g)]


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("case", "dtype"),
    [(case, d) for case in LAYERS for d in HALVES] + [(c, d) for c in ROWWISE for d in TOLERANCES],
    ids=str,
)
def test_values_and_gradients_are_pytorchs(case, dtype, device):
    mine, theirs, (x, *others) = pair(*case, device, dtype)
    got, wanted = outcomes(mine, x, *others), outcomes(theirs.double(), x.double(), *others)
    assert {each.dtype for each in got} == {dtype}
    assert max(map(error, got, wanted)) < TOLERANCES[dtype]


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", [*LAYERS[::2], ("RMSNorm", (24,), (3, 7, 24))], ids=str)
def test_warm_calls_follow_their_own_tensors(case, device):
    mine, theirs, (x,) = pair(*case, device, torch.float16)
    skewed = torch.randn(x.numel() + 1, device=device).half()[1:].view(x.shape)
    for each in (x, -x, skewed, x.mT.contiguous().mT, x[:2], x[1:], x):
        got, wanted = outcomes(mine, each), outcomes(theirs.double(), each.double())
        assert max(map(error, got, wanted)) < TOLERANCES[torch.float16]
        mine(each).mul_(2)  # which autograd would refuse for a view made in a function


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("case", LAYERS[::2] + ROWWISE[::2], ids=str)
def test_a_module_compiles_into_one_graph(case, dtype, device):
    mine, _, inputs = pair(*case, device, dtype)
    torch.compiler.reset()
    compiled = torch.compile(mine, fullgraph=True, backend="aot_eager")
    assert max(map(error, outcomes(compiled, *inputs), outcomes(mine, *inputs))) < 1e-2


@pytest.mark.usefixtures("references_on_the_cpu")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("case", LAYERS[::2] + ROWWISE[::2], ids=str)
@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_autocast_gives_pytorchs_types(case, given, device):
    mine, theirs, (x, *others) = pair(*case, device, torch.float32)
    with torch.autocast(device, torch.bfloat16):
        got, wanted = (outcomes(each, x.to(given), *others) for each in (mine, theirs))
    assert [each.dtype for each in got] == [each.dtype for each in wanted]
    assert max(map(error, got, wanted)) < 5e-2


class Tagged(nn.Linear):
    pass


def mixed_model():
    return nn.ModuleDict(
        dict(
            narrow=nn.Linear(8, 8, dtype=torch.bfloat16),
            wide=nn.Linear(8, 8),
            own=Tagged(8, 8, dtype=torch.bfloat16),
            grouped=nn.Conv2d(4, 4, 3, groups=2, dtype=torch.float16),
            block=nn.Sequential(nn.Conv2d(4, 4, 3, dtype=torch.float16), nn.Softmax(1)),
            norm=nn.RMSNorm(8),
            exact=nn.RMSNorm(8, dtype=torch.float64),
            loss=nn.CrossEntropyLoss(),
            smoothed=nn.CrossEntropyLoss(label_smoothing=0.1),
            each=nn.L1Loss(reduction="none"),
        )
    )


def test_swap_names_what_it_replaced_and_keeps_the_rest():
    model = mixed_model()
    before, parameters = copy.deepcopy(model), list(model.parameters())
    names = ours.swap(model)
    assert names == ["narrow", "block.0", "block.1", "norm", "loss"]
    for (name, now), then in zip(model.named_modules(), before.modules(), strict=True):
        assert type(now) is (getattr(ours, type(then).__name__) if name in names else type(then))
    assert all(now is then for now, then in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == list(before.state_dict())
    assert ours.swap(model) == []
    assert pickle.loads(pickle.dumps(model))["narrow"].is_swapped


@pytest.mark.parametrize("device", DEVICES)
def test_a_swapped_module_leaves_to_pytorch_what_it_cannot_do_as_well(device):
    model = mixed_model().to(device)
    before, x = copy.deepcopy(model), torch.randn(5, 8, device=device)
    ours.swap(model)
    assert torch.equal(model["narrow"].float()(x), before["narrow"].float()(x))
    assert torch.equal(model["loss"](x, x.softmax(1)), before["loss"](x, x.softmax(1)))
    assert torch.equal(model["norm"].double()(x.double()), before["norm"].double()(x.double()))
    assert model["norm"].float()(x[:0]).shape == (0, 8)


@pytest.mark.parametrize("device", DEVICES)
def test_a_swapped_model_trains_as_before(device):
    def history(model):
        optimiser = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(30):
            optimiser.zero_grad()
            loss = model[-1](model[:-1](x), labels)
            loss.backward()
            optimiser.step()
            yield loss.item()

    layers = nn.Linear(32, 64), nn.RMSNorm(64), nn.ReLU(True), nn.Linear(64, 10)
    model = nn.Sequential(*layers, nn.CrossEntropyLoss()).to(device, torch.bfloat16)
    x = torch.randn(256, 32, device=device, dtype=torch.bfloat16)
    labels, swapped = x[:, :10].argmax(1), copy.deepcopy(model)
    assert len(ours.swap(swapped)) == 4
    wanted = list(history(model))
    assert wanted[-1] < wanted[0] / 2
    assert list(history(swapped)) == pytest.approx(wanted, rel=0.05)
