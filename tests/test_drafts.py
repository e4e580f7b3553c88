"""How a checkpoint takes the place of a file."""

import os
import subprocess
import sys

import pytest

import clipcore
from clipcore._drafts import replacing

MODEL = clipcore.ClippedMean().fit([1, 2, 6])
KILLED = """
import os, sys
from clipcore._drafts import replacing
with replacing(sys.argv[1]):
    os._exit(0)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and named pipes")


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "model"
    path.touch()
    path.chmod(mode)
    MODEL.save(path)
    assert path.stat().st_mode & 0o777 == mode and clipcore.load(path).mean_ == MODEL.mean_


@posix
def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        MODEL.save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_the_next_save_removes_a_killed_ones_draft(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "model"], check=True)
    assert len(os.listdir(tmp_path)) == 1
    MODEL.save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]


def test_writers_at_the_same_time_leave_one_whole_file(tmp_path):
    with replacing(tmp_path / "file") as slow, replacing(tmp_path / "file") as quick:
        slow.write(b"slow")
        quick.write(b"quick")
    assert [path.read_bytes() for path in tmp_path.iterdir()] in ([b"slow"], [b"quick"])
