import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("torch")

import torch
from lattices import enumerated, random_batch
from torch.testing import assert_close

from hmmc.torch import CRF, log_partition, span_rules, viterbi


def partition(start, moves, scores, end, lengths=None):
    return log_partition(start, moves, scores, log_end=end, lengths=lengths)


def plain_loop(start, moves, scores, end):
    alpha = start + scores[..., 0, :]
    for t in range(1, scores.shape[-2]):
        alpha = torch.logsumexp(alpha[..., None] + moves, -2) + scores[..., t, :]
    return torch.logsumexp(alpha + end, -1)


def leaves(n=3, batch=(2,), n_steps=4, dtype=torch.float64):
    torch.manual_seed(0)
    shapes = (n,), (n, n), (*batch, n_steps, n), (n,)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def test_random_batches_match_enumeration(round_seed):
    for seed in range(60):
        *parts, lengths = random_batch([round_seed, seed])
        cotangent = np.random.default_rng(seed).normal(size=5) * 9 if seed % 2 else np.full(5, -0.2)
        values, slopes, _ = enumerated(*parts, lengths, cotangent)
        tensors = [torch.tensor(part, requires_grad=True) for part in parts]
        found = partition(*tensors, lengths)
        found.backward(torch.tensor(cotangent))
        assert_allclose(found.detach(), values, rtol=1e-9, atol=1e-9)
        for tensor, slope in zip(tensors, slopes, strict=True):
            assert_allclose(tensor.grad, slope, atol=1e-8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_autograd_on_a_plain_loop_agrees(dtype):
    inputs = leaves(17, (20,), 30, dtype)
    found, expected = partition(*inputs), plain_loop(*inputs)
    assert_close(found, expected)
    slopes = [torch.autograd.grad(values.square().mean(), inputs) for values in (found, expected)]
    assert_close(*slopes, rtol=1e-4, atol=1e-4)


def test_gradcheck_and_opcheck():
    inputs, lengths = leaves(), torch.tensor([4, 2])
    assert torch.autograd.gradcheck(partition, [*inputs, lengths], check_batched_grad=True)
    torch.library.opcheck(torch.ops.hmmc.lattice, [*inputs, lengths, None, None, True])
    plain = [*(part.detach() for part in inputs[:3]), None, lengths, None, None]
    torch.library.opcheck(torch.ops.hmmc.viterbi, plain)
    units = torch.ops.hmmc.lattice(*plain, True)[1:]
    torch.library.opcheck(torch.ops.hmmc.lattice_backward, [*plain, torch.ones(2), *units])


@pytest.mark.parametrize("dims", [(None, None, 0, None), (None, 0, None, None), (1, 2, 1, 0)])
def test_vmap_and_grad_in_either_order(dims):
    inputs = [
        part if dim is None else torch.stack([part, 2 * part, -part], dim)
        for part, dim in zip(leaves(), dims, strict=True)
    ]

    def results(function):
        each = torch.func.grad(lambda *parts: function(*parts).square().sum(), (0, 1, 2, 3))
        mapped = torch.vmap(function, dims)
        whole = torch.func.grad(lambda *parts: mapped(*parts).sum(), (0, 1, 2, 3))
        eager = torch.autograd.grad(mapped(*inputs).sum(), inputs)
        return torch.vmap(each, dims)(*inputs), whole(*inputs), eager

    assert_close(results(partition), results(plain_loop))


def test_jacobians_and_mapped_paths():
    inputs = leaves()
    assert_close(*(torch.func.jacrev(f, (1, 2))(*inputs) for f in (partition, plain_loop)))
    assert_close(torch.vmap(viterbi, (None, None, 0))(*inputs[:3]), viterbi(*inputs[:3]))


def test_other_derivatives_are_refused():
    inputs = leaves()
    (slope,) = torch.autograd.grad(partition(*inputs).sum(), inputs[1], create_graph=True)
    with pytest.raises(NotImplementedError, match="no second"):
        (slope.square().sum() + inputs[1].sum()).backward()
    with pytest.raises(NotImplementedError, match="no second"):
        torch.func.jacrev(torch.func.jacrev(partition))(*inputs)
    with pytest.raises((NotImplementedError, RuntimeError), match="jvp"):
        torch.func.jvp(partition, tuple(inputs), tuple(inputs))


def test_compiled_as_one_graph_for_any_length():
    layer = CRF(3)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for n_steps in (4, 6):
        emissions = torch.randn(n_steps, 2, 3, requires_grad=True)
        tags, inputs = torch.randint(3, (n_steps, 2)), [emissions, *layer.parameters()]
        assert_close(*(torch.autograd.grad(f(emissions, tags), inputs) for f in (compiled, layer)))


def test_autocast_and_other_devices():
    start, moves, scores, end = leaves(dtype=torch.float32)
    with torch.autocast("cpu"):
        halves = scores @ torch.eye(3)
        found = partition(start, moves, halves, end)
    assert halves.dtype == torch.bfloat16
    assert_close(found, plain_loop(start, moves, halves.float(), end))
    assert torch.autograd.grad(found.sum(), scores)[0].sum() == pytest.approx(8, abs=0.05)
    elsewhere = [part.to("meta") for part in (start, moves, scores)]
    assert log_partition(*elsewhere).is_meta and viterbi(*elsewhere).is_meta


def test_nan_reaches_only_its_own_sequence_and_the_shared_weights():
    start, moves, scores, end = leaves()
    scores.data[0, 1, 1] = torch.nan
    values = partition(start, moves, scores, end)
    values.sum().backward()
    assert values.isnan().tolist() == [True, False] and moves.grad.isnan().all()
    assert scores.grad[0].isnan().all() and scores.grad[1].isfinite().all()
    with pytest.raises(ValueError, match="sequence 0 has NaN"):
        CRF(3, batch_first=True).decode(scores)


@pytest.mark.parametrize("batch_first", [False, True])
def test_the_layer_gives_the_numbers_of_pytorch_crf(batch_first):
    theirs, ours = pytest.importorskip("torchcrf").CRF(5, batch_first), CRF(5, batch_first)
    ours.load_state_dict(theirs.state_dict())
    assert list(ours.state_dict()) == list(theirs.state_dict()) and repr(ours) == repr(theirs)
    mask = torch.arange(6)[:, None] < torch.tensor([6, 1, 3, 5])
    mask = mask.t() if batch_first else mask
    emissions, tags = torch.randn(*mask.shape, 5, requires_grad=True), torch.randint(5, mask.shape)
    for reduction in ("none", "sum", "mean", "token_mean"):
        results = []
        for layer in (ours, theirs):
            value = layer(emissions, tags, mask, reduction)
            slopes = torch.autograd.grad(value.square().sum(), [emissions, *layer.parameters()])
            results.append((value, slopes))
        assert_close(*results, rtol=1e-4, atol=1e-4)
    assert ours.decode(emissions, mask.byte()) == theirs.decode(emissions, mask)


def test_masked_steps_are_skipped_wherever_they_are():
    layer, mask = CRF(3, batch_first=True), torch.tensor([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0]])
    emissions = torch.randn(2, 5, 3).where(mask[..., None] > 0, torch.nan).requires_grad_()
    tags, kept = torch.randint(3, (2, 5)).where(mask > 0, -100), [1, 3, 4]
    found, alone = layer(emissions, tags, mask, "none"), layer(emissions[:1, kept], tags[:1, kept])
    assert_close(found, torch.stack([alone, torch.zeros(())]))
    assert_close(*(torch.autograd.grad(value.sum(), emissions) for value in (found, alone)))
    assert layer.decode(emissions, mask) == [*layer.decode(emissions[:1, kept]), []]
    assert_close(layer.marginals(emissions, mask).sum(2), mask.float())
    with pytest.raises(ValueError, match="step 0 of sequence 0 is -100"):
        layer(emissions, tags)


def test_forbidden_moves():
    layer = CRF(3, True, **span_rules(["O", "B-PER", "I-PER"]))
    assert list(layer.state_dict()) == list(CRF(3).state_dict())
    emissions = torch.tensor([[[1.0, 0, 9], [0, 0, 9]]] * 2, requires_grad=True)
    assert layer.decode(emissions) == [[1, 2], [1, 2]]
    values = layer(emissions, torch.tensor([[0, 2], [1, 1]]), reduction="none")
    slopes = torch.autograd.grad(values.sum(), [emissions, layer.transitions])
    assert values[0] == -torch.inf and not slopes[0][0].any()
    good = layer(emissions[1:], torch.tensor([[1, 1]]))
    assert_close(slopes, torch.autograd.grad(good, [emissions, layer.transitions]))

    rules = span_rules(["O", "B-X", "I-X", "E-X", "S-X", "E-Y"])
    rows = ["".join(map(str, row)) for row in rules["allowed_transitions"].int().tolist()]
    assert rows == ["110010", "001100", "001100", "110010", "110010", "110010"]
    assert rules["allowed_ends"].int().tolist() == [1, 0, 0, 1, 1, 1]
