"""`tegula explain`, `layout`, `bench`, `info` and the help. None of these needs a GPU."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

TRILINEAR = ("explain", "trilinear", "f32[65536,8,3]", "f32[65536, 3]")


def test_the_report_has_every_part(tegula):
    report = tegula.output(*TRILINEAR)
    parts = ["registers a thread", "shared memory", "lanes", "Sw<", "16 bytes", "sector efficiency", "bank conflicts"]
    assert [part for part in parts if part not in report] == []


@pytest.mark.parametrize(("kind", "start"), [("ir", "// The block's"), ("cuda", "typedef"), ("ptx", "//")])
def test_emit_prints_only_that_text(tegula, kind, start):
    text = tegula.output(*TRILINEAR, "--emit", kind)
    assert text.startswith(start)
    assert "sector efficiency" not in text


def test_prints_the_ir_after_a_pass(tegula):
    def after(name):
        return tegula.output(*TRILINEAR, "--emit=ir", "--after", name)

    assert "load_view" in after("order_canonically")
    assert "load_view" not in after("resolve_edges")
    assert "<registers" not in after("resolve_edges")
    assert "<registers" in after("infer_layouts")
    assert "resolve_edges, check_types" in tegula.refusal(*TRILINEAR, "--emit=ir", "--after", "inline")


def test_takes_a_target_and_a_file(tegula, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 64), np.float16))
    assert ".target sm_80" in tegula.output("explain", "softmax", tmp_path / "x.npy", "--target=sm_80", "--emit=ptx")


def test_works_without_nvrtc_as_far_as_it_can(tegula):
    missing = {"TEGULA_NVRTC": "/missing/libnvrtc.so"}
    assert "registers unknown without NVRTC" in tegula.output(*TRILINEAR, **missing)
    assert "NVRTC was not found" in tegula.refusal(*TRILINEAR, "--emit=ptx", **missing)


def test_bad_descriptions_are_named(tegula):
    assert "unknown element type 'float'" in tegula.refusal("explain", "softmax", "float[4]")
    assert "cannot read the extents" in tegula.refusal("explain", "softmax", "f32[4x4]")
    assert "unknown target" in tegula.refusal("explain", "softmax", "f32[4]", "--target", "hopper")
    assert "8.0 or later" in tegula.refusal("explain", "softmax", "f32[4]", "--target", "sm_75")
    assert "no benchmark's name" in tegula.refusal("bench", "nothing")


def test_a_seed_decides_the_problems_of_a_sweep(tegula, tmp_path):
    def listed(seed, *options):
        return tegula.output("bench", "--sweep", str(seed), "--count", "5", "--list", *options).splitlines()

    assert listed(3) == listed(3, "--json", str(tmp_path / "sweep.json")) != listed(4)
    assert listed(3, "softmax") == [name for name in listed(3) if name.startswith("softmax")]
    problems = json.loads((tmp_path / "sweep.json").read_text())["problems"]
    assert [problem["name"] for problem in problems] == listed(3)
    assert "no problem's name" in tegula.refusal("bench", "nothing", "--sweep", "3")


def test_layout_prints_the_layout_alone(tegula):
    assert tegula.output("layout", "composition((6,2):(8,2), (4,3):(3,1))") == "((2,2),3):((24,2),8)\n"
    assert "cannot compose" in tegula.refusal("layout", "composition((4,6,8):(2,3,5), 6:3)")


@pytest.mark.parametrize("command", ["run", "explain", "layout", "bench"])
def test_help_has_an_example(tegula, command):
    assert command in tegula.output("--help")
    assert f"Example:\n  tegula {command} " in tegula.output(command, "--help")


def test_layout_prints_each_kind_of_grid(tegula):
    def grid(*arguments):
        return [line.split() for line in tegula.output("layout", *arguments, "--table").splitlines()]

    assert grid("(2,3):(3,1)") == [["0", "1", "2"], ["3", "4", "5"]]
    assert grid("(2,2):(4,1)", "--threads", "2,4") == [["T0:V0", ".", "T1:V0", "."], ["T0:V1", ".", "T1:V1", "."]]
    assert {row[0].split(":")[1] for row in grid("(8,64):(64,1)", "--banks", "2")} == {"b0"}
    assert len({row[0].split(":")[1] for row in grid("Sw<3,3,3> o (8,64):(64,1)")}) == 8


def test_layout_draws_svg_or_says_why_not(tegula, tmp_path):
    tegula.output("layout", "Sw<2,0,2> o (4,4):(4,1)", "--svg", tmp_path / "a.svg")
    assert len(ElementTree.parse(tmp_path / "a.svg").findall("{*}rect")) == 1 + 16
    assert "65536 cells" in tegula.refusal("layout", "(1000000,1000000)", "--svg", tmp_path / "a.svg")
    assert "outside a tile" in tegula.refusal("layout", "(4,4)", "--threads", "2,2", "--table")
    assert "two modes" in tegula.refusal("layout", "16", "--threads", "4,4", "--table")


def test_info_says_what_is_missing(tegula, tmp_path):
    lines = tegula.output("info", TEGULA_NVRTC="/missing.so", TEGULA_CACHE_DIR=str(tmp_path), CUDA_VISIBLE_DEVICES="")
    assert all(part in lines for part in ("GPU", "missing: NVRTC was not found", str(tmp_path)))
