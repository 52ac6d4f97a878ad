import shlex
from pathlib import Path

import click

from comet_git.cli.options import finish, json_option
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput, Rejected
from comet_git.release.bundle import MAX_BUNDLE_BYTES, check_bundle
from comet_git.reports.releases import checked_report

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("bundle", type=_FILE)
@click.option("--key", type=_FILE, help="Public SSH keys, one of which must have signed it.")
@json_option
def command(bundle: Path, key: Path | None, as_json: bool) -> None:
    """Judge an exported release again, with no repository and no network."""
    if bundle.stat().st_size > MAX_BUNDLE_BYTES:
        raise BadInput("not_a_bundle", f"{bundle} is larger than {MAX_BUNDLE_BYTES >> 30} GiB")
    checked = check_bundle(bundle.read_bytes(), str(bundle))
    if key and set(checked.keys.values()).isdisjoint(key.read_text(errors="replace").split()):
        if not checked.keys:
            message = "the release is not signed, so it can only be checked without --key"
            raise Rejected("unknown_signer", message, comet("evidence", "check", "--", str(bundle)))
        message = f"the release is signed with {', '.join(checked.keys)}, which is not in {key}"
        raise Rejected("unknown_signer", message, shlex.join(["ssh-keygen", "-lf", str(key)]))
    finish(checked_report(checked, key_given=bool(key)), as_json)
