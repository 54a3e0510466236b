"""Advice for names that an author brings from Triton or PyTorch."""

import re

_ADVICE = {
    "jit": "write @tg.kernel",
    "autotune Config configs key": "write @tg.tune(block=[64, 128], threads=[128, 256]), which needs no key",
    "constexpr": "an integer is a constant already, unless it is annotated tg.Tile",
    "program_id num_programs": "i = tg.grid(count), in the kernel, states the grid and gives the index",
    "num_warps": "give tg.grid or tg.tune `threads`, which are 32 to a warp, or leave that to the compiler",
    "num_stages": "give tg.grid or tg.tune `stages`, or leave that to the compiler",
    "make_block_ptr make_tensor_descriptor advance": "X = x.tiles(m, n) gives windows X[i, j]",
    "boundary_check padding_option": "windows are always checked; tg.load(window).fill(0) pads",
    "eviction_policy cache_modifier multiple_of max_contiguous": "leave it out",
    "float16 bfloat16 float32 float64 int1 int8 int16 int32 int64 uint8 uint32": "write tg.f16, tg.i32 and so on",
    "float half cast": "write tile.to(tg.f32)",
    "element_ty": "x.dtype is the element type",
    "cdiv": "write tg.ceil_div",
    "static_range": "Python's range is unrolled if its bounds are constants",
    "static_assert device_assert": "write Python's assert",
    "zeros_like": "write tg.zeros(tile.shape, tile.dtype)",
    "trans": "write tile.T",
    "reshape view permute broadcast_to expand_dims": "tiles have the methods reshape, permute and broadcast_to",
    "math extra": "the functions are in tg itself, and in tg.fast",
    "amax amin": "write tg.max or tg.min",
    "associative_scan": "write tg.scan",
    "rand randn randint": "write tg.random_uniform, tg.random_normal or tg.random_bits",
    "numel": "write x.reshape(-1).size(0)",
    "dim": "write axis, or ndim",
    "keep_dims keepdim": "write keepdims",
    "allow_tf32 input_precision": "write tf32=True",
    "return_indices": "write tg.argmax or tg.argmin too",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def with_advice(message: str) -> str:
    """For the message of an AttributeError or a TypeError."""
    found = re.search(r"(?:attribute|keyword argument) '(\w+)'$|^(\w+) is neither a parameter .* tg.grid$", message)
    advice = found and _BY_NAME.get(found[1] or found[2])
    return f"{message}; {advice}" if advice else message
