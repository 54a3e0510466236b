"""Promises about the project's own text."""

import re


def squeezed(text):
    return " ".join(text.split())


def test_code_in_the_docs_comes_from_examples(root):
    sources = squeezed(" ".join(path.read_text() for path in root.glob("examples/**/*.[ch]*")))
    pages = [root / "README.md", *root.glob("docs/*.md")]
    blocks = [block for page in pages for block in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL)]
    assert blocks
    assert [block for block in blocks if squeezed(block) not in sources] == []


def test_shipped_kernels_leave_the_hardware_to_the_compiler(root):
    sources = "".join(path.read_text() for path in root.glob("ops/*.cpp"))
    kernels = re.findall(r"^void \w+_kernel\(.*?^}", sources, re.DOTALL | re.MULTILINE)
    assert len(kernels) >= 4
    assert [kernel for kernel in kernels if re.search("thread|warp|layout|mask|barrier", kernel, re.IGNORECASE)] == []


def test_folders_depend_one_way(root):
    layers = ["support", "layout", "ir", "language passes", "cpu cuda simulator", "runtime", "explain"]
    height = {folder: level for level, folders in enumerate(layers) for folder in folders.split()}
    for path in root.glob("src/*/**/*.*"):
        folder = path.relative_to(root).parts[1]
        for used in set(re.findall(r'#include "(\w+)/', path.read_text())) - {"tegula", folder}:
            assert height[used] < height[folder], f"{path} includes {used}/"


def test_the_layouts_page_is_right(root, tegula):
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \|$", (root / "docs/layouts.md").read_text(), re.MULTILINE)
    assert rows
    assert [(expression, tegula.output("layout", expression).strip()) for expression, _ in rows] == rows
