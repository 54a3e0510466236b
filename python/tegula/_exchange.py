"""What the native module needs to know of the libraries around it."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from . import _native

# As PyTorch and NumPy name them, in the order of the native module's.
DTYPE_NAMES: tuple[str, ...] = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
DTYPE_NAMES += ("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64")
PADDINGS = ("zeros", "border", "reflection")
MODES = ("bilinear", "nearest", "bicubic")


def padding_number(name: str) -> int:
    if name not in PADDINGS:
        raise ValueError(f"padding_mode must be 'zeros', 'border' or 'reflection', not {name!r}")
    return PADDINGS.index(name)


def mode_number(name: str) -> int:
    if name not in MODES:
        raise ValueError(f"mode must be 'bilinear', 'nearest' or 'bicubic', not {name!r}")
    return MODES.index(name)


def _is_numpy(value: object, kind: str) -> bool:
    """NumPy is no dependency, and nothing can be one of its objects unless it has been imported."""
    return "numpy" in sys.modules and isinstance(value, getattr(sys.modules["numpy"], kind))


def python_number(value: Any) -> Any:
    """A NumPy scalar as a bool, an int or a float. Anything else stays as it is."""
    if not _is_numpy(value, "generic"):
        return value
    return float(value) if _is_numpy(value, "floating") else value.item()


def usable_copy(x: Any) -> Any:
    """For a NumPy array with an odd address, stride or byte order. Anything else stays as it is, to be refused."""
    if not _is_numpy(x, "ndarray"):
        return x
    copy = x.astype(x.dtype.newbyteorder("="))
    copy.flags.writeable = x.flags.writeable
    return copy


def copy_back(original: Any, copy: Any) -> None:
    original[...] = copy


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
