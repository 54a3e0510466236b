"""Compiles a C++ file of kernels with the host's compiler, and keeps the result."""

import contextlib
import copyreg
import hashlib
import inspect
import json
import keyword
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._calls import Launchable, Variant
from ._native import Error, Kernel

_PACKAGE = Path(_native.__file__)
# A kernel's function runs only to be traced, so optimising it would gain nothing.
_OPTIONS = ["-std=c++20", "-O0", "-fPIC", f"-I{_PACKAGE.parent / 'include'}"]
_LINK_OPTIONS = ["-shared", "-Wl,--allow-shlib-undefined", "-Wl,-z,defs"]


class LoadedKernel(Launchable):
    """A C++ kernel that PyTorch can trace and differentiate, as it can a Python one."""

    def __init__(self, source: Path, kernel: Kernel) -> None:
        names = kernel._names or [f"argument_{number + 1}" for number in range(kernel._parameter_count)]
        # A name such as `in` or `lambda` gets an underscore, as is usual in Python.
        names = [f"{name}_" if keyword.iskeyword(name) else name for name in names]
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        super().__init__(kernel.name, f"{source.name}:{kernel.name}", inspect.Signature(parameters))
        self._only_variant = Variant(kernel, tuple(names))

    def _variant(self, arguments: dict[str, Any]) -> Variant:
        return self._only_variant

    def _candidate(self, arguments: dict[str, Any], choice: Mapping[str, Any]) -> Variant:
        only = self._only_variant
        if wrong := [name for name, value in choice.items() if name not in only.names or not isinstance(value, int)]:
            raise TypeError(
                f"a C++ kernel is tuned over its integer parameters, and {wrong[0]} is none of {self.name}'s"
            )
        return Variant(
            only.kernel, only.names, constants={only.names.index(name): int(choice[name]) for name in choice}
        )

    def _stays_symbolic(self, name: str) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (_owners[self], self.name)


class Kernels:
    """A file's kernels, as attributes. Each is called with tensors and numbers, and has `explain`."""

    def __init__(
        self, source: Path, version: str, kernels: Iterable[Kernel | LoadedKernel], differentiable: bool
    ) -> None:
        self._source = source
        self._version = version
        self._differentiable = differentiable
        self._names = []
        for kernel in kernels:
            self._names.append(kernel.name)
            setattr(self, kernel.name, kernel)
            _owners[kernel] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (str(self._source), self._version, self._differentiable)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(f"{self._source} has no TEGULA_EXPORT({name}); it exports {', '.join(self._names)}")


# By version, and by whether they are differentiable.
_loaded: dict[tuple[str, bool], Kernels] = {}
_owners: dict[Kernel | LoadedKernel, Kernels] = {}
copyreg.pickle(Kernel, lambda kernel: (getattr, (_owners[kernel], kernel.name)))


def _restore(path: str, version: str, differentiable: bool = False) -> Kernels:
    """Kernels are copied and pickled by name, as functions are. A process that lacks them loads their file."""
    return _loaded.get((version, differentiable)) or load(path, differentiable=differentiable)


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


def _files_of(source: Path, preprocessed: bytes) -> list[str]:
    """The source and what it includes, without the system's headers.

    They are read from the preprocessor's line markers, which quote any path as a C string. The make rule that `-M`
    writes cannot hold every path. The flag 1 marks the start of a file, and a system header has more flags.
    """
    quoted = re.findall(rb'^# 1 "([^<].*)" 1$', preprocessed, re.MULTILINE)
    included = {os.fsdecode(name.decode("unicode_escape").encode("latin-1")) for name in quoted}
    return [str(source), *sorted(included)]


def _parameter_names(preprocessed: bytes) -> dict[str, list[str]]:
    """For each exported function whose definition names all of its parameters. C++ itself keeps no names."""
    text = re.sub(r"^#.*$", "", preprocessed.decode(errors="replace"), flags=re.MULTILINE)
    names = {}
    for function in re.findall(r"\btegula_exports_(\w+)", text):
        definitions = re.findall(rf"void\s+{function}\s*\(([^()]*)\)\s*{{", text)
        parameters = re.sub(r"<[^<>]*>|\[\[.*?]]|{.*?}|\bconst\b|&", " ", definitions[-1] if definitions else "")
        words = [parameter.partition("=")[0].split() for parameter in parameters.split(",")]
        if all(len(each) > 1 for each in words):
            names[function] = [each[-1] for each in words]
    return names


def _compile(source: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "library.so"
        _run_compiler(source, *_LINK_OPTIONS, "-x", "none", _PACKAGE, "-o", library)
        return library.read_bytes()


def _open(source: Path, version: str, library: bytes, names: dict[str, list[str]]) -> Kernels:
    if (version, False) not in _loaded:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{version}.so"
            path.write_bytes(library)
            kernels = _native.open_library(bytes(path))
        if not kernels:
            raise Error(f"{source} exports no kernel; after a kernel's function, write TEGULA_EXPORT(its_name);")
        for kernel in kernels:
            if len(names.get(kernel.name, ())) == kernel._parameter_count:
                kernel._names = names.get(kernel.name, [])
        _loaded[version, False] = Kernels(source, version, kernels, False)
    return _loaded[version, False]


def _differentiable(plain: Kernels) -> Kernels:
    if (plain._version, True) not in _loaded:
        kernels = [LoadedKernel(plain._source, getattr(plain, name)) for name in plain._names]
        _loaded[plain._version, True] = Kernels(plain._source, plain._version, kernels, True)
    return _loaded[plain._version, True]


def _from_cache(source: Path, recipe: str) -> Kernels | None:
    """An entry is a version, the files that it comes from, a library and its parameters' names. None if stale."""
    with contextlib.suppress(OSError, ValueError):
        version, files, library, names = _native.read_cached(recipe, 4)
        if _version(recipe, os.fsdecode(files).split("\0")) == version.decode():
            return _open(source, version.decode(), library, json.loads(names))
    return None


def _load(source: Path) -> Kernels:
    if not _native.host_compiler():
        raise Error("tegula.load needs a C++20 compiler; install one, or set TEGULA_CXX to its path")
    tools = [Path(_native.host_compiler()).resolve(), _PACKAGE]
    recipe = _digest(bytes(source), *(os.fsencode(f"{tool} {tool.stat().st_mtime_ns}") for tool in tools))
    if kernels := _from_cache(source, recipe):
        return kernels
    preprocessed = _run_compiler(source, "-E")
    files, names = _files_of(source, preprocessed), _parameter_names(preprocessed)
    version, library = _version(recipe, files), _compile(source)
    _native.write_cached(recipe, [version.encode(), os.fsencode("\0".join(files)), library, json.dumps(names).encode()])
    return _open(source, version, library, names)


def load(path: str | bytes | os.PathLike[str] | os.PathLike[bytes], *, differentiable: bool = False) -> Kernels:
    """The kernels that a C++ file names with TEGULA_EXPORT. A change to it, or to what it includes, recompiles it.

    With `differentiable`, PyTorch sees their calls, as it does a Python kernel's: it can compile and export them, and
    a call on tensors that need gradients is recorded.
    """
    kernels = _load(Path(os.fsdecode(path)).resolve(strict=True))
    return _differentiable(kernels) if differentiable else kernels
