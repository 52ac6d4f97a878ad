"""Runs the named benchmarks, or all but `replay REPO`. docs/benchmarks.md describes each."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from comet_git.model.config import REGISTRY_VARIABLES
from comet_git.sandbox.user_shell import certificates, proxies
from tests.support.programs import SEALED_PATH

NAMES = (
    *("push", "tags", "status", "signed", "audit", "trials", "large_file", "sandbox", "verify"),
    *("simulation", "improvement"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--rates", type=Path, metavar="FILE", help="simulation: real pass rates")
    parser.add_argument("--draws", type=int, metavar="N", help="simulation: draws for each entry")
    parser.add_argument("--last", type=int, metavar="N", help="replay: only the last N commits")
    parser.add_argument("--seed", type=int, default=1, help="replay: seeds the agent's failures")
    asked = parser.parse_args()
    names = asked.names
    options: dict[str, dict[str, object]] = {
        "simulation": {"rates": asked.rates, "draws": asked.draws}
    }
    if names[:1] == ["replay"]:
        if len(names) != 2 or not Path(names[1]).is_dir():
            parser.error("replay takes the folder of a clone: replay REPO")
        source = Path(names.pop()).resolve()
        options["replay"] = {"source": source, "last": asked.last, "seed": asked.seed}
    if asked.rates and not asked.rates.is_file():
        parser.error(f"there is no file {asked.rates}")
    if unknown := set(names).difference(NAMES, options):
        parser.error(
            f"no benchmark {', '.join(unknown)}; there are {', '.join(NAMES)}, and replay REPO"
        )
    registry = {k: v for k, v in os.environ.items() if REGISTRY_VARIABLES.fullmatch(k)}
    registry |= proxies() | {name: str(path) for name, path in certificates().items()}
    for name in names or NAMES:
        with tempfile.TemporaryDirectory(prefix="comet-benchmark-") as folder:
            home = Path(folder, "home")
            home.mkdir()
            (home / ".gitconfig").write_text(
                "[user]\nname = Author\nemail = author@example.com\n[gc]\nauto = 0\n"
            )
            os.environ.clear()
            os.environ.update(HOME=str(home), PATH=SEALED_PATH, LANG="C.UTF-8", **registry)
            print(f"\n## {name}", flush=True)
            importlib.import_module(f"benchmarks.{name}").main(
                Path(folder), **options.get(name, {})
            )


main()
