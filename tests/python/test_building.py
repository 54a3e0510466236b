"""The installed CMake package and ahead-of-time libraries, from projects outside the checkout."""

import ctypes
import re
import shutil
import subprocess

import pytest


def run(*command):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def prefix(tegula, tmp_path_factory):
    if not (tegula.path.parents[1] / "cmake_install.cmake").exists():
        pytest.skip("the command is not in its build folder")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", tegula.path.parents[1], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def built(root, example, prefix, folder):
    shutil.copytree(root / "examples" / example, folder, dirs_exist_ok=True)
    run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder / "build")
    return folder / "build"


@pytest.fixture(scope="module")
def ahead(root, prefix, tmp_path_factory):
    return built(root, "ahead_of_time", prefix, tmp_path_factory.mktemp("ahead"))


def test_a_project_finds_the_package(root, prefix, tmp_path, has_gpu):
    build = built(root, "with_cuda", prefix, tmp_path)
    assert (build / "libdoubling.a").exists()
    assert run(prefix / "bin/tegula", "layout", "(2,2)") == "(2,2):(1,2)\n"
    if has_gpu and (build / "with_cuda").exists():
        assert "in order" in run(build / "with_cuda")


def test_a_subdirectory_adds_only_the_library(root, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
project(outer CXX)
add_subdirectory("{root}" tegula)
tegula_add_kernels(mine SOURCES "{root}/examples/ahead_of_time/kernels.cpp")""")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja")
    assert set(re.findall(r"(\w+)\.dir/", run("ninja", "-C", tmp_path / "build", "-t", "commands"))) == {
        "tegula",
        "tegula_ops",
        "mine",
        "mine_writer",
    }


def test_only_the_public_api_is_exported(root, prefix):
    symbols = run("readelf", "--wide", "--symbols", "--demangle", *prefix.glob("lib*/libtegula.a"))
    exported = set(re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +\d+ tegula::((?:\w+::)*\w+)(?:\[abi:\w+\])?\(", symbols))
    public = set(re.findall(r"\w+", "".join(path.read_text() for path in root.glob("include/tegula/*.h"))))
    assert {"Layout::slice", "ops::attention"} <= exported
    assert {name for name in exported if not set(name.split("::")) <= public or "Trace::" in name} == set()


def test_a_c_program_needs_only_the_driver(ahead, has_gpu):
    assert not re.search(r"stdc\+\+|nvrtc|cudart", run("readelf", "--dynamic", ahead / "from_c"))
    assert run(ahead / "from_c").endswith("NVRTC is not loaded\n" if has_gpu else "there is no NVIDIA driver\n")


class View(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("sizes", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    )


def test_an_ahead_of_time_function_checks_its_arguments(ahead):
    run(
        "cc",
        "-shared",
        "-o",
        ahead / "kernels.so",
        "-Wl,--whole-archive",
        ahead / "libkernels.a",
        "-Wl,--no-whole-archive",
        "-Wl,-z,defs",
        "-ldl",
        "-pthread",
    )
    library = ctypes.CDLL(str(ahead / "kernels.so"))
    library.kernels_last_error.restype = ctypes.c_char_p

    def matrix(number, sizes=(64, 64), strides=(64, 1), dtype=12, shift=0):
        return ctypes.byref(View((number << 20) + shift, dtype, len(sizes), sizes, strides))

    a, b, c = matrix(1), matrix(2), matrix(3)
    for arguments, code, reason in [
        ((None, b, c), -1, "arg1 must be a tensor of bf16 with 2 axes"),
        ((a, matrix(2, dtype=11), c), -1, "arg2 must be"),
        ((a, b, matrix(3, (64,), (1,))), -1, "arg3 must be"),
        ((matrix(0), b, c), -1, "arg1 must be"),
        ((matrix(1, shift=1), b, c), -1, "aligned"),
        ((matrix(1, (-1, 64)), b, c), -1, "not negative"),
        ((matrix(1, strides=(1 << 62, 1)), b, c), -1, "arg1 must be"),
        ((a, b, matrix(2, shift=64)), -1, "arg3 is written, and overlaps arg2"),
        ((a, b, matrix(3, strides=(0, 1))), -1, "overlap each other"),
        ((a, matrix(2, (32, 64)), c), -1, "size 1 of arg1 must be size 0 of arg2"),
        ((a, b, matrix(3, (64, 32))), -2, "the result must be (M,N)"),
        ((matrix(0, (0, 64)), b, matrix(0, (0, 64))), 0, ""),
    ]:
        assert library.matmul_bf16(*arguments, ctypes.c_float(1), None) == code, reason
        assert reason in library.kernels_last_error().decode()
