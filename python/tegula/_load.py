"""Compiles a C++ file of kernels with the host's compiler, and keeps the result."""

import contextlib
import copyreg
import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import _native
from ._native import Error, Kernel

_PACKAGE = Path(_native.__file__)
# A kernel's function runs only to be traced, so optimising it would gain nothing.
_OPTIONS = ["-std=c++20", "-O0", "-fPIC", f"-I{_PACKAGE.parent / 'include'}"]
_LINK_OPTIONS = ["-shared", "-Wl,--allow-shlib-undefined", "-Wl,-z,defs"]


class Kernels:
    """A file's kernels, as attributes. Each is called with tensors and numbers, and has `explain`."""

    def __init__(self, source: Path, version: str, kernels: Iterable[Kernel]) -> None:
        self._source = source
        self._version = version
        self._names = []
        for kernel in kernels:
            self._names.append(kernel.name)
            setattr(self, kernel.name, kernel)
            _owners[kernel] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (str(self._source), self._version)

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(f"{self._source} has no TEGULA_EXPORT({name}); it exports {', '.join(self._names)}")


_loaded: dict[str, Kernels] = {}
_owners: dict[Kernel, Kernels] = {}
copyreg.pickle(Kernel, lambda kernel: (getattr, (_owners[kernel], kernel.name)))


def _restore(path: str, version: str) -> Kernels:
    """Kernels are copied and pickled by name, as functions are. A process that lacks them loads their file."""
    return _loaded.get(version) or load(path)


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]


def _version(recipe: str, files: Iterable[str]) -> str:
    return _digest(recipe.encode(), *(Path(name).read_bytes() for name in files))


def _run_compiler(source: Path, *words: str | Path) -> bytes:
    process = subprocess.run(
        [_native.host_compiler(), *_OPTIONS, "-x", "c++", source, *words], capture_output=True, check=False
    )
    if process.returncode != 0:
        raise Error(f"{source} does not compile:\n{process.stderr.decode(errors='replace')}")
    return process.stdout


def _files_of(source: Path) -> list[str]:
    """The source and what it includes, without the system's headers.

    They are read from the preprocessor's line markers, which quote any path as a C string. The make rule that `-M`
    writes cannot hold every path. The flag 1 marks the start of a file, and a system header has more flags.
    """
    quoted = re.findall(rb'^# 1 "([^<].*)" 1$', _run_compiler(source, "-E"), re.MULTILINE)
    included = {os.fsdecode(name.decode("unicode_escape").encode("latin-1")) for name in quoted}
    return [str(source), *sorted(included)]


def _compile(source: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "library.so"
        _run_compiler(source, *_LINK_OPTIONS, "-x", "none", _PACKAGE, "-o", library)
        return library.read_bytes()


def _open(source: Path, version: str, library: bytes) -> Kernels:
    if version not in _loaded:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{version}.so"
            path.write_bytes(library)
            kernels = _native.open_library(bytes(path))
        if not kernels:
            raise Error(f"{source} exports no kernel; after a kernel's function, write TEGULA_EXPORT(its_name);")
        _loaded[version] = Kernels(source, version, kernels)
    return _loaded[version]


def _from_cache(source: Path, recipe: str) -> Kernels | None:
    """An entry is a version, the files that it comes from, and a library. A stale one counts as missing."""
    with contextlib.suppress(OSError, ValueError):
        version, files, library = _native.read_cached(recipe, 3)
        if _version(recipe, os.fsdecode(files).split("\0")) == version.decode():
            return _open(source, version.decode(), library)
    return None


def load(path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> Kernels:
    """The kernels that a C++ file names with TEGULA_EXPORT. A change to it, or to what it includes, recompiles it."""
    source = Path(os.fsdecode(path)).resolve(strict=True)
    if not _native.host_compiler():
        raise Error("tegula.load needs a C++20 compiler; install one, or set TEGULA_CXX to its path")
    tools = [Path(_native.host_compiler()).resolve(), _PACKAGE]
    recipe = _digest(bytes(source), *(os.fsencode(f"{tool} {tool.stat().st_mtime_ns}") for tool in tools))
    if kernels := _from_cache(source, recipe):
        return kernels
    files = _files_of(source)
    version, library = _version(recipe, files), _compile(source)
    _native.write_cached(recipe, [version.encode(), os.fsencode("\0".join(files)), library])
    return _open(source, version, library)
