"""asdf's shims are replaced on PATH, with a script in asdf's place that counts its runs."""

import os
from pathlib import Path

from comet_git.sandbox.user_shell import search_path

ASDF = """#!/bin/sh
echo "$2" >> ~/asked
ls ~/.asdf/installs/node/20/bin/"$2" ~/.asdf/installs/go/1/*bin/"$2" 2>/dev/null | grep .
"""
INSTALLED = {"node/18/bin": "old", "node/20/bin": "node", "go/1/bin": "go", "go/1/sbin": "vet"}


def test_asdf_is_asked_once_for_each_folder_and_not_for_each_shim(monkeypatch):
    root = Path.home() / ".asdf"
    shims = root / "shims"
    shims.mkdir(parents=True)
    (root / "bin").mkdir()
    (root / "bin/asdf").write_text(ASDF)
    (root / "bin/asdf").chmod(0o755)
    (shims / "a-stale-one").write_text("#!/bin/sh\n# asdf-plugin: node 20\n")
    for folder, stem in INSTALLED.items():
        (root / "installs" / folder).mkdir(parents=True)
        for name in (f"{stem}{number}" for number in range(20)):
            (root / "installs" / folder / name).touch()
            plugin, version, _ = folder.split("/")
            (shims / name).write_text(f"#!/bin/sh\n# asdf-plugin: {plugin} {version}\n")
    monkeypatch.setenv("PATH", f"{shims}{os.pathsep}/usr/bin{os.pathsep}/bin")
    selected = [f"{root}/installs/{each}" for each in ("go/1/bin", "node/20/bin", "go/1/sbin")]
    assert search_path().split(os.pathsep) == [*selected, "/usr/bin", "/bin"]
    assert len((Path.home() / "asked").read_text().split()) == 5
