"""Promises about the project's own text."""

import os
import re
import shlex
import subprocess
import sys


def squeezed(text):
    return " ".join(text.split())


def test_code_in_the_docs_comes_from_examples(root):
    sources = squeezed(" ".join(path.read_text() for path in root.glob("examples/**/*.*") if path.suffix != ".pyc"))
    pages = [root / "README.md", *root.glob("docs/*.md")]
    blocks = [
        block
        for page in pages
        for block in re.findall(r"```(?:cpp|c|python|cmake)\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    assert blocks
    assert [block for block in blocks if squeezed(block) not in sources] == []


def listing(text):
    """Without what any edit changes: indentation, comments that name source lines, and numbers of lines and values."""
    text = re.sub(r"// \S+:\d+$", "", text, flags=re.MULTILINE)
    return squeezed(re.sub(r"(%|\bv|\.cpp:)\d+", r"\1", text))


def test_output_in_the_docs_is_what_its_command_prints(root, tegula):
    pages = "".join(page.read_text() for page in root.glob("docs/*.md"))
    blocks = re.findall(r"```console\n\$ build/bin/(.*?)\n(.*?)```", pages, re.DOTALL)
    assert blocks
    assert len(blocks) == pages.count("```console")
    for command, shown in blocks:
        program, *arguments = shlex.split(command)
        printed = subprocess.check_output([tegula.path.with_name(program), *arguments], text=True)
        rest = listing(printed)
        for part in map(listing, re.split(r"^ *\.\.\.$", shown, flags=re.MULTILINE)):
            assert part in rest, f"{command} now prints:\n{printed}"
            rest = rest[rest.index(part) + len(part) :]


def test_the_table_of_passes_is_right(root):
    passes = root / "src/passes"
    listed = re.findall(r'Pass\{"(\w+)", Dialect::(\w+)', (passes / "pipeline.cpp").read_text())
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|.*\| (\w+) \|$", (root / "docs/architecture.md").read_text(), re.M)
    assert listed
    assert [(name, level) for name, _, level in rows] == listed
    for name, folder, _ in rows:
        assert any(f" {name}(" in header.read_text() for header in (passes / folder).glob("*.h")), name


def test_shipped_operations_use_neither_threads_nor_pointers(root):
    def code_of(*paths):
        return re.sub(r'//.*|".*?"', "", "".join(path.read_text() for path in paths))

    declared = re.findall(r"^(?:class|\w+) (\w+)(?:\(| \{)", code_of(root / "include/tegula/threads.h"), re.MULTILINE)
    # The host has a `copy` too.
    names = set(declared) - {"tegula", "copy"}
    assert {"threads", "shared", "pin", "TiledCopy"} <= names
    for path in root.glob("ops/*.*"):
        assert re.findall(rf"\b(?:{'|'.join(names)})\(|\bPointer\b|\.data\(\) *\+", code_of(path)) == [], path


def test_folders_depend_one_way(root):
    layers = ["support", "layout", "ir", "language passes", "cpu cuda simulator", "runtime", "autodiff explain ahead"]
    height = {folder: level for level, folders in enumerate(layers) for folder in folders.split()}
    for path in root.glob("src/*/**/*.*"):
        folder = path.relative_to(root).parts[1]
        for used in set(re.findall(r'#include "(\w+)/', path.read_text())) - {"tegula", folder}:
            assert height[used] < height[folder], f"{path} includes {used}/"


def test_a_phase_of_passes_includes_no_other(root):
    paths = list(root.glob("src/passes/*/*.*"))
    assert paths
    for path in paths:
        used = set(re.findall(r'#include "passes/([\w.]+)', path.read_text()))
        assert used <= {"analysis", path.parent.name}, path


def test_the_layouts_page_is_right(root, tegula):
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \|$", (root / "docs/layouts.md").read_text(), re.MULTILINE)
    assert rows
    assert [(expression, tegula.output("layout", expression).strip()) for expression, _ in rows] == rows


def test_the_pictures_are_what_their_commands_draw(root, tegula, tmp_path):
    subprocess.run([root / "scripts/draw.sh", tmp_path], env=os.environ | {"TEGULA_COMMAND": tegula.path}, check=True)
    with (tmp_path / "speed.svg").open("w") as chart:
        subprocess.run(
            [sys.executable, root / "bench/chart.py", *root.glob("docs/figures/*.json")], stdout=chart, check=True
        )
    drawn = list(tmp_path.iterdir())
    assert len(drawn) > 1
    assert [path.name for path in drawn if path.read_text() != (root / "docs/pictures" / path.name).read_text()] == []


def test_links_lead_somewhere(root):
    for page in [root / "README.md", *root.glob("docs/*.md")]:
        for name, anchor in re.findall(
            r"\]\(([\w./-]*)#?([\w-]*)\)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        ):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], page.name


def test_the_reference_has_every_public_name(root):
    text = "".join(path.read_text() for path in root.glob("include/tegula/*.h"))
    hidden = r"//.*?$|namespace (tegula::)?detail {.*?^}  // namespace|^ private:.*?^};|^   private:.*?^  };"
    text = re.sub(hidden, "", text, flags=re.DOTALL | re.MULTILINE)
    types = re.findall(r"^ *(?:class|struct|enum class|using) (\w+) [{:=]", text, re.MULTILINE)
    functions = re.findall(r"^ {0,2}(?!return|explicit)\w[\w:<>, ]*[\w>&*] (\w+)\(", text, re.MULTILINE)
    listed = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (root / "docs/reference.md").read_text()))))
    assert len(functions) > 150
    assert {*types, *functions} - listed <= {"operator", "begin", "end", "End", "Iterator", "OnStream"}
