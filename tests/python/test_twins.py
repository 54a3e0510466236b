"""The examples' Python kernels give the same IR as their C++ twins, and are no longer."""

import ast
import functools
import hashlib
import re
import runpy
from pathlib import Path

import pytest
import torch

import tegula
import tegula.language as tg

pytest.importorskip("triton")

from gallery import CASES
from stage import Stage

EXAMPLES = Path(__file__).parents[2] / "examples"


@functools.cache
def kernels_in(path):
    return {name: each for name, each in runpy.run_path(str(path)).items() if isinstance(each, tg.Kernel)}


def ir_of(kernel, arguments):
    """The operations that have effects or regions, in order, with a digest of all that each operand is computed from.

    So only the place of pure arithmetic can differ, which the author chooses and the compiler then changes.
    """
    text = re.sub(r" *//.*", "", kernel.explain(*arguments, format="ir", after="check_types"))
    digests, effects, checks = {}, [], set()
    for line in text[re.search(r"^\S*.*\{$", text, re.MULTILINE).start() :].splitlines():
        results, _, operation = line.strip().rpartition(" = ") if line.strip().startswith("%") else ("", "", line)
        for number, value in enumerate(re.findall(r"(%\d+):", operation)):
            digests[value] = f"<{len(effects)} argument {number}>"
        operation = re.sub(r"%\d+", lambda value: digests[value[0]], operation.strip())
        if operation.startswith("expect"):
            # C++ leaves the order of the checks in one expression open.
            checks.add(f"{operation} after {len(effects)}")
        elif not results or operation.endswith("{") or operation.startswith(("atomic", "take", "declare", "shared")):
            effects.append(operation)
            operation = str(len(effects))
        elif operation.startswith("load"):
            operation += f" after {len(effects)}"
        for number, value in enumerate(re.findall(r"%\d+", results)):
            digests[value] = hashlib.sha256(f"{operation} {number}".encode()).hexdigest()[:12]
    assert len(effects) > 3
    return effects, checks


def cpp_definitions(text):
    """Each function at the top level, by name."""
    found = re.finditer(r"^(?:template .*\n)?(?:inline )?(?:void|Tile) (\w+)\(.*\{\n(?: .*\n)*\}$", text, re.MULTILINE)
    return {match[1]: match[0] for match in found}


@pytest.mark.parametrize("case", CASES)
def test_the_gallerys_twins_give_the_same_ir(case):
    compared = []

    class Comparing(Stage):
        def kernel(self, file, name=""):
            def compare(*arguments):
                [twins] = [kernels_in(path) for path in EXAMPLES.glob(f"*/{file}.py")]
                compared.append(name or file)
                assert ir_of(twins[name or file], arguments) == ir_of(self.load(file, name), arguments)

            return compare

    for work in CASES[case](Comparing(is_small=True, device="cpu")).ours.values():
        work()
    assert compared


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def halves(count, *shape):
    return [noise(*shape, dtype=torch.bfloat16) for _ in range(count)]


def indices(*shape):
    return torch.zeros(shape, dtype=torch.int32)


MATRICES, HEADS = [noise(70, 100), noise(100, 70)], halves(4, 2, 3, 200, 64)
TRILINEAR = [noise(9, 8, 40), noise(9, 3), noise(9, 40)]
# For each Python file: the C++ files that have its twins, and each kernel's arguments.
OTHERS = {
    "tutorial": (
        ["tutorial.h"],
        dict.fromkeys(["naive", "in_blocks", "by_offsets", "by_tiles"], MATRICES) | {"staged": [*MATRICES, True]},
    ),
    "levels": (
        ["levels.cpp"],
        {f"add_{level}": halves(3, 5000) for level in ("tiles", "offsets", "threads")}
        | {f"matrix_add_{level}": halves(3, 70, 100) for level in ("tiles", "offsets", "threads")}
        | {"transpose_offsets": MATRICES, "transpose_threads": MATRICES, "copy_threads": halves(2, 70, 100)},
    ),
    "transpose": (["transpose.cpp"], {"transposed": MATRICES}),
    "histogram": (["histogram.cpp"], {"histogram": [noise(5000), indices(16), -1.0, 1.0]}),
    "stencil": (["stencil.cpp"], {"laplacian": halves(2, 70, 100)}),
    "row_means": (["row_means.cpp"], {"row_means": [noise(70, 100), noise(70), 0.5, 4]}),
    "trilinear_levels": (
        ["trilinear_levels.cpp"],
        {f"trilinear_{level}": TRILINEAR for level in ("tiles", "offsets", "threads")},
    ),
    "products": (
        ["products.cpp", "linear_gelu.h"],
        {
            "matmul": halves(3, 200, 200),
            "linear_gelu": [*halves(2, 200, 200), noise(200), *halves(1, 200, 200)],
            "linear_int4": [*halves(1, 64, 256), noise(128, 128, dtype=torch.uint8), noise(128), noise(64, 128)],
            "grouped": [*halves(1, 200, 64), *halves(1, 3, 64, 128), indices(4), noise(200, 128)],
        },
    ),
    "volume": (
        ["volume.cpp"],
        {
            "by_texture": [tg.Texels(noise(8, 8, 8, 1)), noise(20, 20, 3), 16],
            "by_gathers": [noise(8, 8, 8, 1), noise(20, 20, 3), 16],
        },
    ),
    "attention_variants": (
        ["attention.h"],
        {
            "plain_attention": [*HEADS, 0.1],
            "sliding_window": [*HEADS, 0.1, 50],
            "soft_capping": [*HEADS, 0.1, 30.0],
            "paged_attention": [HEADS[0], *halves(2, 5, 3, 64, 64), HEADS[3], 0.1, indices(2, 2), indices(2)],
        },
    ),
}


def exported(name, arguments):
    """A C++ kernel that calls the example as a C++ program does: with floats, and not doubles."""
    kinds = {float: "Tile", int: "Tile" if name == "sliding_window" else "int", bool: "bool", tg.Texels: "Texture"}
    parameters = ", ".join(f"{kinds.get(type(each), 'Tensor')} p{i}" for i, each in enumerate(arguments))
    values = ", ".join(f"p{i}.to(f32)" if isinstance(each, float) else f"p{i}" for i, each in enumerate(arguments))
    values += ", {128, 256, 64}" if name == "matmul" else ""
    return f"void call_{name}({parameters}) {{ {name}({values}); }}\nTEGULA_EXPORT(call_{name});"


@pytest.mark.parametrize("file", OTHERS)
def test_the_other_twins_give_the_same_ir(file, tmp_path):
    sources, calls = OTHERS[file]
    lines = ['#include "tegula/tegula.h"', "using namespace tegula;", "struct Tiling { int64_t m, n, k; };"]
    for source in sources:
        definitions = cpp_definitions((EXAMPLES / source).read_text())
        wanted = [text for name, text in definitions.items() if name in (*calls, "blend", "march")]
        lines += [f'#include "{EXAMPLES / source}"'] if source.endswith(".h") else wanted
    (tmp_path / "twins.cpp").write_text("\n".join([*lines, *(exported(*call) for call in calls.items())]))
    theirs, ours = tegula.load(tmp_path / "twins.cpp"), kernels_in(EXAMPLES / f"{file}.py")
    assert ours.keys() == calls.keys()
    for name, arguments in calls.items():
        assert ir_of(ours[name], arguments) == ir_of(getattr(theirs, f"call_{name}"), arguments), name


def lines_of_code(text):
    return sum(1 for line in text.splitlines() if line.strip() and not line.strip().startswith(("#", "//", '"""')))


def test_no_python_kernel_has_more_lines_than_its_twin():
    twins = {EXAMPLES / f"{file}.py": [EXAMPLES / each for each in sources] for file, (sources, _) in OTHERS.items()}
    twins |= {path.with_suffix(".py"): [path] for path in EXAMPLES.glob("[gi]*/*.cpp")}
    longer, count = [], 0
    for path, sources in twins.items():
        text, theirs = path.read_text(), "".join(source.read_text() for source in sources)
        for node in ast.parse(text).body:
            if getattr(node, "name", None) in kernels_in(path):
                count += 1
                cpp = re.search(rf"^(?:inline )?void {node.name}\(.*?^\}}$", theirs, re.MULTILINE | re.DOTALL)
                # Each has one line more than this: Python's decorator, and C++'s export or its Kernel object.
                if lines_of_code(ast.get_source_segment(text, node)) > lines_of_code(cpp[0]):
                    longer.append(node.name)
    assert count > 60
    assert longer == []
