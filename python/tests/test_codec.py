import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, arrays, assert_same, shapes

import truewarp as tw

GRID = np.sin(np.arange(70 * 130).reshape(70, 130) / 999).astype("f4")


@given(arrays(st.sampled_from(FLOATS[1:]), shapes | st.just(())))
def test_every_bit_comes_back(device, a):
    found = tw.decompress(tw.compress(a, device=device), device=device)
    assert (found.shape, found.dtype.name) == (a.shape, a.dtype.name)
    assert found.tobytes() == a.astype(found.dtype).tobytes()


def test_a_grid_shrinks_and_damage_is_found(device):
    stored = bytearray(tw.compress(GRID, device=device))
    assert len(stored) < 0.9 * GRID.nbytes
    assert_same(tw.decompress(stored, device=device), GRID)
    stored[999] ^= 1
    with pytest.raises(ValueError, match="fails its checksum"):
        tw.decompress(stored, device=device)
    with pytest.raises(TypeError, match="int64"):
        tw.compress([1], device=device)


def test_the_command_reads_and_writes_the_same_files(tmp_path):
    np.save(tmp_path / "grid.npy", np.asfortranarray(GRID.astype(">f4")))
    (tmp_path / "ours").write_bytes(tw.compress(GRID))
    for line in ["compress grid.npy -o theirs", "decompress ours -o back.npy"]:
        subprocess.run([sys.executable, "-m", "truewarp", *line.split()], cwd=tmp_path, check=True)
    assert_same(tw.decompress((tmp_path / "theirs").read_bytes()), GRID)
    assert_same(np.load(tmp_path / "back.npy"), GRID)


def test_zarr_refuses_other_types():
    zarr = pytest.importorskip("zarr")
    with pytest.raises(TypeError, match="not int32"):
        zarr.create_array({}, shape=(4,), dtype="i4", serializer={"name": "truewarp.ndzip"})


def test_the_example_on_a_dask_cluster(tmp_path):
    zarr, _ = map(pytest.importorskip, ["zarr", "distributed"])
    example = Path(__file__).parents[2] / "examples" / "distinct_with_dask.py"
    printed = subprocess.check_output([sys.executable, example, tmp_path / "grid.zarr"], text=True)
    estimate, visitors, raw, compressed = map(int, re.findall(r"\d+", printed))
    assert estimate == pytest.approx(visitors, rel=0.03) and compressed < 0.7 * raw
    rows, columns = np.indices((1024, 1024), np.float32)
    # Zarr finds the codec by its name alone.
    stored = zarr.open_array(tmp_path / "grid.zarr")[:]
    np.testing.assert_allclose(stored, np.sin(rows / 200) * np.cos(columns / 300), atol=1e-6)
