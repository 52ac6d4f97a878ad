"""Store transcripts locally, named by the digest in their trial: they may hold secrets."""

import json
import re

from comet_git.git.repository import Repository
from comet_git.model.codec import decode, encode
from comet_git.model.events import Transcript
from comet_git.model.fingerprint import sha256


def save_transcript(repo: Repository, transcript: Transcript) -> str:
    data = json.dumps(encode(transcript)).encode()
    folder = repo.state_dir / "transcripts"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    digest = sha256(data)
    (folder / f"{digest}.json").write_bytes(data)
    return digest


def load_transcript(repo: Repository, digest: str | None) -> Transcript | None:
    """Return a trial's transcript, or None if it ran elsewhere or the file was altered."""
    path = repo.state_dir / "transcripts" / f"{digest}.json"
    if not re.fullmatch(r"[0-9a-f]{64}", digest or "") or not path.is_file():
        return None
    data = path.read_bytes()
    return decode(Transcript, json.loads(data)) if sha256(data) == digest else None
