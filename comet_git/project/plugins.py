"""Claude Code plugins: folders that bundle Skills with hooks, and keep their eval cases."""

import posixpath
import re
from typing import NamedTuple

from comet_git.model.files import ROOT, is_within, join
from comet_git.project.source import Source

EVALS = "evals"
MANIFEST = ".claude-plugin/plugin.json"


class Plugin(NamedTuple):
    path: str
    name: str
    evals: str
    """The folder of its cases."""


def read_plugin(source: Source, path: str) -> Plugin | None:
    def read(source: Source) -> Plugin | None:
        manifest = source.document(join(path, MANIFEST), "plugin-manifest")
        if manifest is None:
            return None
        name = re.sub(r"[^\w-]+", "-", manifest.get("name") or posixpath.basename(path))
        named = manifest.get("experimental", {}).get("evals")
        evals = posixpath.normpath(join(path, named if isinstance(named, str) else EVALS))
        if evals == path or not is_within(evals, path):
            evals = join(path, EVALS)
        return Plugin(path, name.strip("-") or "plugin", evals)

    return source.once(("plugin", path), read)


def enclosing_plugin(source: Source, path: str) -> Plugin | None:
    while not (plugin := read_plugin(source, path)) and path != ROOT:
        path = posixpath.dirname(path) or ROOT
    return plugin
