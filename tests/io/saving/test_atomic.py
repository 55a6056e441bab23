"""A killed run leaves the earlier file, and no draft."""

import subprocess
import sys

import pytest

from lvmodels.io.saving.atomic import replacing

WRITING = """
import os, sys, time
from lvmodels.io.saving.atomic import replacing
if sys.argv[1] == "named" and hasattr(os, "O_TMPFILE"):
    del os.O_TMPFILE
with replacing("file") as draft:
    draft.write_text("half")
    print(flush=True)
    time.sleep(100)
"""


def writer(folder, drafts):
    command = [sys.executable, "-c", WRITING, drafts]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_killed_writer_leaves_nothing(tmp_path):
    (tmp_path / "file").write_text("earlier")
    with writer(tmp_path, "nameless") as process:
        process.kill()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "earlier"}


def test_a_named_draft_is_removed_by_the_next_writer_once_its_own_is_dead(tmp_path):
    def drafts_after_writing():
        with replacing(tmp_path / "other") as draft:
            draft.write_text("whole")
        return len(list(tmp_path.glob("*.part")))

    with writer(tmp_path, "named") as process:
        while_alive = drafts_after_writing()
        process.kill()
    assert (while_alive, drafts_after_writing()) == (1, 0)
    assert (tmp_path / "other").read_text() == "whole"
