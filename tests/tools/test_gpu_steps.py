"""./dev gpu, on a build folder in which scripts stand for the programs."""

import json
import os
import subprocess

import pytest

WRITE_FIGURES = """for argument; do
  case $argument in --benchmark_out=*) cp "$(dirname "$0")/figures.json" "${argument#*=}" ;; esac
done"""
GOOD = {"name": "sweep/fixed/2048/odefuse/real_time", "items_per_second": 4e6, "error": 1e-5}
WRONG = {"name": "sweep/fixed/2048/hand-written", "error_occurred": True, "error_message": "wrong answer"}


@pytest.fixture
def dev_gpu(root, tmp_path):
    def run(*steps, test="true", benchmark=WRITE_FIGURES, figures=(GOOD,), cut=0, seconds=60):
        (tmp_path / "CTestTestfile.cmake").write_text(f'add_test(one sh -c "{test}")\n')
        program = tmp_path / "benchmarks/gpu_benchmark"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\n{benchmark}\n")
        program.chmod(0o755)
        text = json.dumps({"benchmarks": figures}, indent=2)
        program.with_name("figures.json").write_text(text[: len(text) - cut])
        settings = {"ODEFUSE_GPU_BUILD": str(tmp_path), "ODEFUSE_STEP_SECONDS": str(seconds)}
        done = subprocess.run([root / "dev", "gpu", *steps], capture_output=True, text=True, env=os.environ | settings)
        return done.returncode, done.stdout + done.stderr

    return run


def test_figures_reach_the_report(dev_gpu, tmp_path):
    status, output = dev_gpu("tests", "benchmarks:sweep/fixed", "report")
    assert status == 0, output
    assert "| odefuse | 0.25 |" in (tmp_path / "results/report.md").read_text()


def test_failed_test_does_not_skip_the_benchmarks(dev_gpu, tmp_path):
    status, output = dev_gpu("tests", "benchmarks:sweep/fixed", test="false")
    assert status != 0
    assert "these steps failed: tests;" in output
    assert "Failed" in (tmp_path / "results/tests.log").read_text()
    assert (tmp_path / "results/sweep-fixed.json").exists()


def test_step_is_stopped_in_time_and_the_next_one_runs(dev_gpu, tmp_path):
    status, output = dev_gpu("tests", "benchmarks:sweep/fixed", test="sleep 50", seconds=3)
    assert status != 0
    assert "Out of time in tests" in output
    assert (tmp_path / "results/sweep-fixed.json").exists()


def test_wrong_answer_is_reported_and_fails_the_run(dev_gpu):
    status, output = dev_gpu("benchmarks:sweep/fixed", "report", figures=(GOOD, WRONG))
    assert status != 0
    assert "| sweep/fixed/2048/hand-written | wrong answer |" in output


def test_interrupted_benchmark_keeps_its_whole_figures(dev_gpu):
    status, output = dev_gpu("benchmarks:sweep/fixed", "report", figures=(GOOD, WRONG), cut=30)
    assert status != 0
    assert "| odefuse | 0.25 |" in output
    assert "the run did not finish" in output


def test_benchmark_that_cannot_start_is_not_taken_for_a_missing_gpu(dev_gpu):
    status, output = dev_gpu("tests", benchmark="echo error while loading shared libraries >&2; exit 127")
    assert status != 0
    assert "does not start: error while loading shared libraries" in output


def test_without_a_gpu_the_steps_are_skipped_with_the_reason(dev_gpu):
    status, output = dev_gpu("tests", test="false", benchmark="echo no driver; exit 77")
    assert status == 0
    assert "no driver\nWithout a GPU, the steps from tests on are skipped" in output
