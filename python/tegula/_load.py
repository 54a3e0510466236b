"""Compiles a C++ file of kernels with the host's compiler, and keeps the result."""

import contextlib
import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from . import _native
from ._native import Error, Kernel

_PACKAGE = Path(_native.__file__)
# A kernel's function runs only to be traced, so optimising it would gain nothing.
_OPTIONS = [
    "-std=c++20",
    "-O0",
    "-fPIC",
    "-shared",
    f"-I{_PACKAGE.parent / 'include'}",
    "-Wl,--allow-shlib-undefined",
    "-Wl,-z,defs",
]


class Kernels:
    """A file's kernels, as attributes. Each is called with tensors and numbers, and has `explain`."""

    def __init__(self, source: Path, kernels: Iterable[Kernel]) -> None:
        self._source = source
        self._names = []
        for kernel in kernels:
            self._names.append(kernel.name)
            setattr(self, kernel.name, kernel)

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(f"{self._source} has no TEGULA_EXPORT({name}); it exports {', '.join(self._names)}")


_loaded: dict[str, Kernels] = {}


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]


def _version(recipe: str, files: Iterable[str]) -> str:
    return _digest(recipe.encode(), *(Path(name).read_bytes() for name in files))


def _compile(source: Path, folder: Path) -> list[str]:
    """Makes `folder`/library.so, and returns the files that went into it."""
    command = [
        _native.host_compiler(),
        *_OPTIONS,
        "-MMD",
        "-MF",
        folder / "depends",
        "-MT",
        "library",
        "-x",
        "c++",
        source,
        "-x",
        "none",
        _PACKAGE,
        "-o",
        folder / "library.so",
    ]
    process = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, errors="replace", check=False
    )
    if process.returncode != 0:
        raise Error(f"{source} does not compile:\n{process.stderr}")
    rule = (folder / "depends").read_text().replace("\\\n", " ").replace("'", "\\'").replace("$$", "$")
    return shlex.split(rule)[1:]


def _open(source: Path, version: str, library: bytes) -> Kernels:
    if version not in _loaded:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{version}.so"
            path.write_bytes(library)
            kernels = _native.open_library(str(path))
        if not kernels:
            raise Error(f"{source} exports no kernel; after a kernel's function, write TEGULA_EXPORT(its_name);")
        _loaded[version] = Kernels(source, kernels)
    return _loaded[version]


def _from_cache(source: Path, recipe: str) -> Kernels | None:
    """An entry is a version, the files that it comes from, and a library. A stale one counts as missing."""
    with contextlib.suppress(OSError, ValueError):
        version, files, library = _native.read_cached(recipe, 3)
        if _version(recipe, os.fsdecode(files).split("\0")) == version.decode():
            return _open(source, version.decode(), library)
    return None


def load(path: str | os.PathLike[str]) -> Kernels:
    """The kernels that a C++ file names with TEGULA_EXPORT. A change to it, or to what it includes, recompiles it."""
    source = Path(path).resolve(strict=True)
    if not _native.host_compiler():
        raise Error("tegula.load needs a C++20 compiler; install one, or set TEGULA_CXX to its path")
    tools = [Path(_native.host_compiler()).resolve(), _PACKAGE]
    recipe = _digest(bytes(source), *(f"{tool} {tool.stat().st_mtime_ns}".encode() for tool in tools))
    if kernels := _from_cache(source, recipe):
        return kernels
    with tempfile.TemporaryDirectory() as name:
        files = _compile(source, Path(name))
        version, library = _version(recipe, files), (Path(name) / "library.so").read_bytes()
    _native.write_cached(recipe, [version.encode(), os.fsencode("\0".join(files)), library])
    return _open(source, version, library)
