"""A Skill's files reach a trial in pieces."""

import hashlib
import sys

import pytest

from comet_git.git.materialize import write_files
from comet_git.git.repository import Repository
from comet_git.model.errors import CannotCheck
from comet_git.model.files import REGULAR, Entry
from tests.support.processes import peak_megabytes

pytestmark = pytest.mark.slow

MEGABYTE = bytes(range(256)) * 4096


def peak_of_eval(repo, megabytes):
    data = MEGABYTE * megabytes + b"end"
    repo.write("skills/greet/data.bin", data)
    task = {"prompt": "Hash.", "checks": [{"output": {"contains": hashlib.sha1(data).hexdigest()}}]}
    repo.skill(step='sha1sum "$COMET_SKILLS_DIR/greet/data.bin"', task=task)
    repo.commit()
    repo.git("repack", "-adq", "--window=0")
    # Or Git itself would read a file again that is as new as its index.
    repo.run("touch", "-d", "1 hour ago", "skills/greet/data.bin")
    repo.git("status")
    return peak_megabytes(repo, "git", "comet", "eval", "--no-control")


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read in Linux's unit")
def test_memory_does_not_grow_with_a_files_size(repo):
    small = peak_of_eval(repo, 12)
    assert peak_of_eval(repo, 80) < small + 20


def test_a_large_file_that_is_cut_short_is_an_error(repo, tmp_path):
    blob = repo.git("hash-object", "-w", repo.write("data.bin", MEGABYTE * 3))
    stored = repo.path / ".git/objects" / blob[:2] / blob[2:]
    half = stored.read_bytes()[: stored.stat().st_size // 2]
    stored.unlink()
    stored.write_bytes(half)
    git = Repository(repo.path)
    with pytest.raises(CannotCheck):
        write_files({"data.bin": Entry(REGULAR, blob)}, git.objects, tmp_path / "out")
    git.close()
