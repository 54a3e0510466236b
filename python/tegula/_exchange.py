"""What the native module needs to know of the libraries around it."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from . import _native

PADDINGS = ("zeros", "border", "reflection")


def padding_number(name: str) -> int:
    if name not in PADDINGS:
        raise ValueError(f"padding_mode must be 'zeros', 'border' or 'reflection', not {name!r}")
    return PADDINGS.index(name)


def use_torch() -> None:
    import torch

    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64"
    names += " float8_e4m3fn float8_e5m2 float16 bfloat16 float32 float64"
    _native.use_torch(torch, [getattr(torch, name) for name in names.split()])


def like(model: Any, exported: object) -> Any:
    """A result as an array of the library that `model` is from."""
    if hasattr(model, "__array_namespace__"):
        return model.__array_namespace__().from_dlpack(exported)
    library = importlib.import_module(type(model).__module__.partition(".")[0])
    return library.from_dlpack(exported) if hasattr(library, "from_dlpack") else exported


def find_nvrtc() -> None:
    """NVIDIA's wheels, which PyTorch brings, put NVRTC where the loader does not look."""
    wheels = importlib.util.find_spec("nvidia")
    for root in (wheels and wheels.submodule_search_locations) or ():
        for library in sorted(Path(root).glob("*/lib/libnvrtc.so.1[23]"), key=lambda path: path.name, reverse=True):
            _native.prefer_nvrtc_folder(str(library.parent))
