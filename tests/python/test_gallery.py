"""The kernels of examples/gallery, at small and ragged sizes, against f64: in the simulator, and on a GPU."""

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

from gallery_cases import CASES, Stage


@pytest.mark.parametrize("name", CASES)
def test_each_kernel_agrees_with_f64(name, device):
    case = CASES[name](Stage(is_small=True, device=device))
    expected = case.reference()
    for label, work in case.ours.items():
        assert case.error_of(work(), expected) < case.tolerance, label
