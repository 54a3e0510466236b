"""tegula.torch.attention, against PyTorch's own and the plain formula, in float64."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.func import grad, jacrev, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention.bias import causal_lower_right
from torch.testing import assert_close
from torch_cases import arguments, assert_same_with_gradients, dropout_factors, plain_attention

import tegula
import tegula.torch as T

# Most tests share these, since each further kind of call takes the CPU's compiler a second or two.
SHAPES = [(2, 4, 6, 8), (2, 2, 10, 8), (2, 2, 10, 8)]
MASK = (1, 4, 6, 10)
ours = partial(T.attention, enable_gqa=True)


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 3, 70, 24), (2, 3, 45, 24), (2, 3, 45, 8)], {"is_causal": True, "scale": 0.3}),
        ([(2, 6, 1, 16), (2, 2, 50, 16), (2, 2, 50, 16)], {"enable_gqa": True}),
        ([(9, 16), (11, 16), (11, 16)], {}),
        ([(3, 9, 16), (1, 11, 16), (3, 11, 16)], {}),
        ([(2, 1, 4, 9, 16), (3, 1, 11, 16), (3, 1, 11, 16)], {}),
    ],
)
def test_attention_matches(device, shapes, options):
    q, k, v = (torch.randn(shape, device=device).half() for shape in shapes)
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), **options)
    for _ in range(2):
        assert_close(T.attention(q, k, v, **options), expected.half(), atol=2e-3, rtol=2e-3)


def joined(results):
    out, lse = results
    return torch.cat([out, lse.unsqueeze(-1)], -1)


def test_an_added_mask_and_the_log_sum_exp_have_gradients(device):
    assert_same_with_gradients(
        lambda *x: joined(ours(*x, return_lse=True)),
        lambda *x: joined(plain_attention(*x)),
        arguments([*SHAPES, MASK], device),
    )


def test_a_row_that_sees_nothing_gives_zeros(device):
    inputs, seen = arguments(SHAPES, device), torch.rand(2, 1, 6, 10, device=device) < 0.7
    seen[:, :, 2] = False
    for mask in (seen, torch.where(seen, 0, -torch.inf).double()):
        assert_same_with_gradients(
            partial(ours, attn_mask=mask), lambda *x, mask=mask: plain_attention(*x, mask)[0], inputs
        )
        out, lse = ours(*inputs, mask, return_lse=True)
        assert not out[:, :, 2].any()
        assert lse[:, :, 2].isneginf().all()


def test_a_mask_broadcasts_over_several_axes_of_batches(device):
    shapes = [(3, *shape) for shape in SHAPES] + [(3, 1, *MASK[1:])]
    assert_same_with_gradients(ours, lambda *x: plain_attention(*x)[0], arguments(shapes, device))


def test_packed_sequences_are_causal_from_the_bottom_right(device):
    query_starts, key_starts = [0, 2, 2, 6], [0, 5, 7, 10]
    seen = torch.zeros(6, 10, dtype=torch.bool, device=device)
    for (first, end), (first_key, key_end) in zip(pairwise(query_starts), pairwise(key_starts), strict=True):
        block = seen[first:end, first_key:key_end]
        block.copy_(torch.ones_like(block).tril(block.shape[1] - block.shape[0]))
    starts = {"query_starts": torch.tensor(query_starts), "key_starts": torch.tensor(key_starts)}
    packed = partial(ours, is_causal=True, from_bottom_right=True, **{n: x.to(device) for n, x in starts.items()})
    inputs = arguments(SHAPES, device)
    assert_same_with_gradients(packed, lambda *x: plain_attention(*x, seen)[0], inputs)
    assert_close(vmap(packed)(*(torch.stack([x, x]) for x in inputs))[1], packed(*inputs))


def test_pytorchs_stand_in_for_a_causal_mask_is_taken(device):
    inputs, seen = arguments(SHAPES, device), torch.ones(6, 10, dtype=torch.bool, device=device).tril(4)
    assert_close(ours(*inputs, causal_lower_right(6, 10)), plain_attention(*inputs, seen)[0])


def test_dropout_follows_the_generator_and_is_the_same_in_both_passes(device):
    inputs, factors = arguments(SHAPES, device), dropout_factors((2, 4, 6, 10), 0.4, device)
    torch.manual_seed(0)
    assert_same_with_gradients(partial(ours, dropout_p=0.4), lambda *x: plain_attention(*x, factors=factors)[0], inputs)
    assert not ours(*inputs, dropout_p=0.4).equal(ours(*inputs, dropout_p=0.4))
    assert not ours(*inputs, dropout_p=1).any()


def test_dropped_weights_are_independent(device):
    dropped = (dropout_factors((2, 4, 256, 256), 0.25, device) == 0).double() - 0.25
    variance = 0.25 * 0.75
    assert dropped.mean().abs() < 4 * (variance / dropped.numel()) ** 0.5
    for shifts in [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (0, 0, 1, 1), (0, 0, 1, -1), (0, 0, 0, 128)]:
        correlation = (dropped * dropped.roll(shifts, (0, 1, 2, 3))).mean() / variance
        assert correlation.abs() < 5 / dropped.numel() ** 0.5, shifts
    for axis in (2, 3):
        assert dropped.sum(axis).var().item() / (256 * variance) == pytest.approx(1, abs=0.15)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_each_replay_of_a_graph_drops_other_weights():
    q = torch.zeros(1, 2, 64, 64, device="cuda", dtype=torch.float16)
    v = torch.eye(64).to(q).repeat(1, 2, 1, 1).requires_grad_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        weights = T.attention(q, q, v, dropout_p=0.5)
        (transposed,) = torch.autograd.grad(weights, v, v.detach())
    found = []
    for _ in range(2):
        graph.replay()
        assert_close(weights, transposed.mT)
        found.append(weights.clone())
    assert not found[0].equal(found[1])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only a GPU adds by atomics")
def test_gradients_can_repeat_bit_for_bit():
    inputs = arguments([(1, 4, 2000, 64), *[(1, 2, 2000, 64)] * 2], "cuda", torch.bfloat16)
    out = ours(*inputs, is_causal=True)
    torch.use_deterministic_algorithms(True)
    try:
        first, *others = (torch.autograd.grad(out, inputs, out.detach(), retain_graph=True) for _ in range(20))
        causal = {"is_causal": True, "enable_gqa": True}
        assert_same_with_gradients(
            partial(T.attention, **causal), partial(F.scaled_dot_product_attention, **causal), inputs, 0.02
        )
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(others, [first] * 19, rtol=0, atol=0)


def test_gradients_compile_for_every_length(device):
    torch.compiler.reset()
    backend = "aot_eager" if device == "cpu" else "inductor"
    compiled = torch.compile(lambda *x: ours(*x), fullgraph=True, backend=backend, dynamic=True)
    for keys in (10, 12):
        inputs = arguments([SHAPES[0], *[(2, 2, keys, 8)] * 2, (*MASK[:3], keys)], device)
        with torch.compiler.set_stance("default" if keys == 10 else "fail_on_recompile"):
            assert_same_with_gradients(compiled, lambda *x: plain_attention(*x)[0], inputs)


def test_a_compiled_dropout_is_the_same_in_both_passes(device):
    """The result is linear in the values, so the two sums agree only if the same weights are dropped."""
    q, k, v = arguments(SHAPES, device)
    backend = "aot_eager" if device == "cpu" else "inductor"
    out = torch.compile(lambda *x: ours(*x, dropout_p=0.5), fullgraph=True, backend=backend)(q, k, v)
    above = torch.randn_like(out)
    assert_close((torch.autograd.grad(out, v, above)[0] * v).sum(), (above * out).sum())


def test_the_operator_passes_opcheck(device):
    given = (*arguments([*SHAPES, MASK], device), None, None, None, False, False, None, 0.0)
    assert set(torch.library.opcheck(torch.ops.tegula.attention_forward.default, given).values()) == {"SUCCESS"}


def test_a_graph_that_was_traced_without_gradients_has_them(device):
    inputs = arguments(SHAPES, device)
    graph = make_fx(lambda *x: ours(*x))(*(x.detach() for x in inputs))
    assert "tegula.attention.default" in graph.code
    assert_same_with_gradients(graph, lambda *x: plain_attention(*x)[0], inputs)


@pytest.mark.parametrize("dims", [(0, 0, 0, None), (None, None, None, 0)])
def test_vmap_gives_each_example_its_gradients(dims, device):
    inputs = [x.detach() for x in arguments([*SHAPES, MASK], device)]
    batch = [x if dim is None else torch.stack([x, -x, x / 2]) for x, dim in zip(inputs, dims, strict=True)]

    def gradients_of(function):
        return vmap(grad(lambda *x: function(*x).sin().sum(), (0, 1, 2, 3)), dims)(*batch)

    assert_close(gradients_of(ours), gradients_of(lambda *x: plain_attention(*x)[0]))


def test_transforms_keep_the_dropped_weights(device):
    q, k, v = (x.detach() for x in arguments(SHAPES, device))
    dropping = partial(ours, q, k, dropout_p=0.5)
    same, different = (vmap(dropping, randomness=kind)(torch.stack([v, v])) for kind in ("same", "different"))
    assert same[0].equal(same[1])
    assert not different[0].equal(different[1])
    jacobian, out = jacrev(lambda x: (dropping(x)[0, 0, 0],) * 2, has_aux=True)(v)
    assert_close((jacobian * v).flatten(1).sum(1), out)


@pytest.mark.parametrize(("batches", "queries", "keys"), [(0, 6, 10), (2, 0, 10), (2, 6, 0)])
def test_empty_tensors_have_gradients(batches, queries, keys, device):
    inputs = arguments([(batches, 4, queries, 8), *[(batches, 2, keys, 8)] * 2], device)
    out = ours(*inputs)
    gradients = torch.autograd.grad(out, inputs, torch.ones_like(out))
    assert_close([out, *gradients], [torch.zeros_like(x) for x in (inputs[0], *inputs)])


def test_a_second_derivative_is_refused():
    inputs = arguments(SHAPES, "cpu")
    out = ours(*inputs)
    (first,) = torch.autograd.grad(out, inputs[0], torch.ones_like(out), create_graph=True)
    with pytest.raises(NotImplementedError, match="attention_backward has no derivative"):
        first.sum().backward()


def test_attention_names_what_is_wrong():
    x = torch.zeros(1, 4, 2, 16, dtype=torch.bfloat16)
    for message, options in {
        "broadcast to the scores": {"attn_mask": torch.ones(2, 3, dtype=torch.bool)},
        "5 axes": {"attn_mask": torch.ones(1, 1, 1, 2, 2)},
        "is for 2 queries and 3 keys": {"attn_mask": causal_lower_right(2, 3)},
        "dropout must be from 0 to 1": {"dropout_p": -0.1},
        "only for a causal call": {"from_bottom_right": True},
        "needs query_starts": {"key_starts": torch.tensor([0, 2])},
    }.items():
        with pytest.raises(tegula.Error, match=message):
            T.attention(x, x, x, **options)
    with pytest.raises(tegula.Error, match="enable_gqa"):
        T.attention(x, x[:, :2], x[:, :2])


def test_attention_compiles_and_follows_autocast(device):
    x = torch.randn(1, 2, 9, 16, device=device)
    with torch.autocast(device, torch.bfloat16):
        eager = T.attention(x, x, x, is_causal=True)
        compiled = torch.compile(T.attention, fullgraph=True, backend="aot_eager")(x, x, x, is_causal=True)
    assert eager.dtype is torch.bfloat16
    assert eager.equal(compiled)


def test_attention_takes_numpy_arrays():
    x = np.random.default_rng(0).standard_normal((1, 2, 9, 16), np.float32)
    expected = F.scaled_dot_product_attention(*[torch.from_numpy(x).double()] * 3, is_causal=True)
    np.testing.assert_allclose(tegula.attention(x, x, x, causal=True), expected, atol=1e-5)
    inputs = [x.detach() for x in arguments([*SHAPES, MASK], "cpu")]
    q, k, v, mask = (x.numpy() for x in inputs)
    for found, wanted in zip(
        tegula.attention(q, k, v, mask=mask, return_lse=True), plain_attention(*inputs), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-12)
