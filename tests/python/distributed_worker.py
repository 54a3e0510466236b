"""One of the processes that test_distributed.py starts."""

import sys
from functools import partial

import torch
import torch.distributed as dist

import tegula.torch as T

# isort: split
# The rules for DTensor must be found although it is imported after Tegula.
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode

ROWS, WHOLE = Shard(0), Replicate()
# A function, and each argument's shape and place. Five rows do not split evenly.
CASES = [
    (T.add, [((5, 3, 4), ROWS), ((3, 1), WHOLE)]),
    (T.add, [((5, 4), Shard(1)), ((4,), ROWS)]),
    (T.transpose, [((5, 3, 4), ROWS)]),
    (T.transpose, [((5, 4), ROWS)]),
    (partial(T.softmax, dim=-1), [((5, 7), ROWS)]),
    (partial(T.cumsum, dim=1), [((5, 7, 2), ROWS)]),
    (lambda x, w: T.rms_norm(x, (7,), w), [((4, 3, 7), ROWS), ((7,), WHOLE)]),
    (lambda x, w, b: T.layer_norm(x, (7,), w, b), [((5, 7), ROWS), ((7,), WHOLE), ((7,), WHOLE)]),
    (lambda x, t: T.cross_entropy(x, (7 * t).long(), reduction="none") * t, [((5, 7), ROWS), ((5,), ROWS)]),
    (T.matmul, [((5, 3, 4), ROWS), ((5, 4, 2), ROWS)]),
    (T.matmul, [((4, 3, 4), ROWS), ((4, 2), WHOLE)]),
    (T.trilinear, [((5, 8, 4), ROWS), ((5, 3), ROWS)]),
    (T.grid_sample, [((5, 2, 4, 4), ROWS), ((5, 3, 2, 2), ROWS)]),
    (T.grid_sample, [((1, 2, 4, 4), WHOLE), ((1, 4, 3, 2), Shard(1))]),
    (partial(T.grid_sample, mode="bicubic"), [((5, 2, 4, 4), ROWS), ((5, 3, 2, 2), ROWS)]),
]
attend = partial(T.attention, is_causal=True, enable_gqa=True)
# These have no second derivative. The mask is shared by the batch, but split with the heads.
FIRST_ORDER = [
    (attend, [((4, 4, 3, 8), place), *[((4, 2, 5, 8), place)] * 2, ((1, 4, 3, 5), of_mask)])
    for place, of_mask in ((ROWS, WHOLE), (Shard(1), Shard(1)))
]


def first_gradient(function, *inputs):
    result = function(*inputs)
    return torch.autograd.grad(result, inputs[0], result, create_graph=True)[0]


def check(mesh, function, arguments, wanted, communicates=False):
    plain = [torch.rand(shape, device=mesh.device_type) for shape, _ in arguments]
    split = [distribute_tensor(x, mesh, [place]) for x, (_, place) in zip(plain, arguments, strict=True)]

    def results(inputs):
        result = function(*(x.requires_grad_(i in wanted) for i, x in enumerate(inputs)))
        return [result, *(torch.autograd.grad(result, [inputs[i] for i in wanted], result.detach()) if wanted else ())]

    with CommDebugMode() as traffic:
        actual = results(split)
    assert (traffic.get_total_counts() > 0) == communicates, (function, arguments, traffic.get_comm_counts())
    torch.testing.assert_close([x.full_tensor() for x in actual], results(plain))


def main(device):
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    mesh = init_device_mesh(device, (dist.get_world_size(),))
    torch.manual_seed(0)
    # They must also be found where autograd never sees the first call.
    with torch.inference_mode():
        check(mesh, *CASES[0], [])
    for function, arguments in CASES:
        for wanted in (range(len(arguments)), [0]):
            check(mesh, function, arguments, wanted)
    for function, arguments in CASES:
        # The gradient of a whole argument is a partial sum, which must be completed before it is used.
        is_summed = arguments[0][1] is WHOLE and mesh.size() > 1
        check(mesh, partial(first_gradient, function), arguments, [0], communicates=is_summed)
    for function, arguments in FIRST_ORDER:
        check(mesh, function, arguments[:3], [])
        check(mesh, function, arguments, range(4))
    # A row that is split must first be put together.
    check(mesh, partial(T.softmax, dim=-1), [((4, 6), Shard(1))], [], communicates=mesh.size() > 1)
    print("agreed")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
