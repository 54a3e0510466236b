"""The kernels of examples/gallery and examples/irregular, at small and ragged sizes, against f64."""

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

import gallery_cases
from gallery import CASES
from stage import Stage


@pytest.mark.parametrize("name", CASES)
def test_each_kernel_agrees_with_f64(name, device):
    case = CASES[name](Stage(is_small=True, device=device))
    expected = case.reference()
    for label, work in case.ours.items():
        assert case.error_of(work(), expected) < case.tolerance, label


@pytest.mark.parametrize("name", gallery_cases.CASES)
def test_each_kernel_compiles_for_hopper_with_its_loads_pipelined(name):
    reports = []

    class Explaining(Stage):
        def kernel(self, file, name=""):
            kernel = self.load(file, name)
            return lambda *arguments: reports.append(str(kernel.explain(*arguments, target="sm_90a")))

    next(iter(CASES[name](Explaining(is_small=True, device="cpu")).ours.values()))()
    assert reports
    for report in reports:
        assert "not pipelined" not in report
        assert "ptxas waits for each wgmma" not in report
        assert name != "packed_attention" or "is not approximated" not in report
