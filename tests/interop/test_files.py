"""Reads the files of write_files.cpp back with NumPy."""

import csv
import os
import resource
import signal
import subprocess

import numpy as np
import pytest

WRITER = os.environ["ODEFUSE_WRITE_FILES"]


@pytest.fixture
def folder(tmp_path):
    subprocess.run([WRITER], cwd=tmp_path, check=True)
    return tmp_path


def test_npy_holds_inputs_times_values_and_statuses(folder):
    data = np.load(folder / "plain.npy")
    assert list(data["status"]) == ["success", "success", "invalid_input"]
    assert list(data["p"][:, 0]) == [0.1, -1e300, 3]
    assert list(data["t_end"]) == [1, 0.7, 0]
    assert (data["t"] == [0.5, 1]).all()
    expected = [np.exp([-0.5, -1]), [2 * np.exp(-0.5), np.nan], [np.nan, np.nan]]
    np.testing.assert_allclose(data["y"][:, :, 0], expected, rtol=1e-9)
    assert data["accepted"][0] > 0


def test_csv_has_the_same_bits(folder):
    data = np.load(folder / "plain.npy")
    table = np.loadtxt(folder / "plain.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4, 5))
    np.testing.assert_array_equal(table[:, 1:3], data["y"].reshape(-1, 2))
    assert list(table[[0, 2], 2]) == [1 / 3, 5e-324]
    assert list(table[::2, 3]) == [0.1, -1e300, 3]


def test_column_names_stay_text(folder):
    with open(folder / "plain.csv", newline="") as file:
        assert next(csv.reader(file)) == ["trajectory", "status", "t", "'=1+1", 'a "b", c', "'1-2"]


def test_derivatives_get_an_axis_or_columns(folder):
    expected = [2 / np.e, 1 / np.e]
    np.testing.assert_allclose(np.load(folder / "dual.npy")["y"][0, 0, 0], expected, rtol=1e-5)
    row = np.genfromtxt(folder / "dual.csv", delimiter=",", names=True)
    np.testing.assert_allclose([row["y0"], row["y0_d0"]], expected, rtol=1e-5)


def test_failed_write_leaves_the_old_file_whole(tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    target = tmp_path / "kept.npy"
    target.write_text("old")
    run = subprocess.run([WRITER, target], preexec_fn=small_disk, capture_output=True, text=True)
    assert f"cannot write {target}: File too large" in run.stderr
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_link_and_permissions_survive(tmp_path):
    target, link = tmp_path / "data.npy", tmp_path / "link.npy"
    target.touch(0o600)
    link.symlink_to(target)
    subprocess.run([WRITER, link], check=True)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert len(np.load(target)) == 3
