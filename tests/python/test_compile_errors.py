"""The mistakes that the C++ compiler itself must refuse."""

import os
import subprocess

import pytest

MISTAKES = {
    "a Tile has no value while the kernel is traced": "void f(Tile t) { if (t > 0) t = t + 1; }",
    "deleted": "void f(Tile t) { t.slice(0, 0, 1) = t; }",
    "compile the kernel anew for each value": "void f(Tensor, float); Kernel k(f);",
    "a kernel captures nothing": "void f(int n) { Kernel k([n](Tensor x) { x.size(n); }); }",
    "needs operator==": "struct S { int n; }; void f(S); Kernel k(f);",
    "Array::wrap": "void f(Kernel k, float* p) { k(p); }",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_is_refused(root, message):
    source = '#include "tegula/tegula.h"\nusing namespace tegula;\n' + MISTAKES[message]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{root}/include", "-xc++", "-"]
    process = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert process.returncode != 0
    assert message in process.stderr
