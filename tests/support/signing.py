"""Real SSH keys, and repositories that sign with them."""

import subprocess
from pathlib import Path


class Key:
    def __init__(self, folder, name, kind="ed25519"):
        self.name = name
        self.path = Path(folder, f"{name}.key")
        argv = ["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", name, "-f", self.path]
        subprocess.run(argv, check=True)
        self.public = Path(f"{self.path}.pub").read_text().strip()

    def signer(self, *roles, **more):
        """An entry for `gate.signers`."""
        return {"name": self.name, "key": self.public, "roles": list(roles or ["evaluate"]), **more}

    def use_in(self, repo):
        repo.git("config", "gpg.format", "ssh")
        repo.git("config", "user.signingkey", self.path)
