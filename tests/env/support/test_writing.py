import os
import subprocess
import sys

import pytest

from hmm_sched_env._support.writing import write_atomically


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdout")
def test_standard_output_is_appended_to(tmp_path):
    (tmp_path / "all").write_text("earlier ")
    code = "from hmm_sched_env._support.writing import *; write_atomically('/dev/stdout', 'new '); print('later')"
    with (tmp_path / "all").open("a") as stream:
        subprocess.run([sys.executable, "-c", code], stdout=stream, check=True)
    assert (tmp_path / "all").read_text() == "earlier new later\n"


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can make another user's file")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_a_file_keeps_its_owner_and_mode(tmp_path, monkeypatch, may_give_away):
    (path := tmp_path / "theirs").write_text("old")
    os.chown(path, 1234, 4321)
    path.chmod(0o660)
    if not may_give_away:
        monkeypatch.setattr(os, "chown", lambda *_: (_ for _ in ()).throw(PermissionError))
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (
        "new",
        1234,
        4321,
        0o660,
    )
    assert list(tmp_path.iterdir()) == [path]


def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    write_atomically(tmp_path / "file", "new")
    assert synced == [(tmp_path / "file").stat().st_ino, tmp_path.stat().st_ino]
