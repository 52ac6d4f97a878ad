"""The peak memory of `eval` on a Skill with one large file, beside that of Git's own checkout."""

import os
import sys
from pathlib import Path

from tests.support.processes import peak_megabytes
from tests.support.repos import Repo

EVAL = ("git", "comet", "eval", "--no-control", "--trials")
OWN_PEAK = """import atexit, re
from comet_git.cli.main import main
def peak():
    print(int(re.findall("VmHWM:(.*)kB", open("/proc/self/status").read())[0]) >> 10)
atexit.register(peak)
main()"""


def main(folder: Path) -> None:
    print("| File | Stored | comet-git alone | With Git and the agent | git checkout-index |")
    for megabytes in (2, 20, 200):
        repo = Repo.create(folder / str(megabytes))
        repo.configure()
        repo.skill()
        os.utime(repo.write("skills/greet/data.bin", os.urandom(megabytes << 20)), (0, 0))
        repo.commit()
        for stored, trials in (("loose", 3), ("packed", 9)):
            own = repo.run(sys.executable, "-c", OWN_PEAK, *EVAL[2:], trials).stdout.split()[-1]
            whole = peak_megabytes(repo, *EVAL, trials + 3)
            git = peak_megabytes(repo, "git", "checkout-index", "-af", f"--prefix={folder}/out/")
            print(f"| {megabytes} MB | {stored} | {own} MB | {whole} MB | {git} MB |", flush=True)
            repo.git("repack", "-adq")
