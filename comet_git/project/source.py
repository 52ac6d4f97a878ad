"""A tree's files as readers of config, Skills and tasks want them."""

from collections.abc import Callable
from typing import Any

from comet_git.git.snapshot import Snapshot
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, SUBMODULE, SYMLINK, TREE, Entry, is_within, join
from comet_git.project.cache import Cache


class Source:
    """Read only through this: its trace is how a hook knows that a Skill is untouched."""

    def __init__(self, snapshot: Snapshot, cache: Cache) -> None:
        self.snapshot = snapshot
        self.cache = cache

    def file(self, path: str) -> Entry | None:
        entry = self.snapshot.entry(self.snapshot.follow(path))
        return entry if entry and entry.mode not in (TREE, SUBMODULE) else None

    def document(self, path: str, schema_name: str | None = None) -> Any:
        """A YAML or JSON file's validated content; None if there is no such file."""
        entry = self.file(path)
        if entry is None:
            return None
        is_json = path.endswith(".json")
        key = f"{schema_name}-{'json' if is_json else 'yaml'}-{entry.id}"
        if (document := self.cache.get(key)) is None:
            from comet_git.project.documents import check_size, read_json, read_yaml

            check_size(self.snapshot.objects.size(entry.id), path)
            read = read_json if is_json else read_yaml
            document = read(self.snapshot.objects.blob(entry.id), path, schema_name)
            self.cache.put(key, document)
        return document

    def text(self, path: str) -> str:
        data = self.snapshot.read(path)
        if data is None:
            raise BadInput("missing_file", f"{path} is named as an input but is not committed")
        try:
            return data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise BadInput("invalid_file", f"{path}: save it as UTF-8") from error

    def contents(
        self, folder: str, skip: Callable[[str], bool] = lambda path: False
    ) -> dict[str, tuple[str, Entry]]:
        """Relative path to (repository path, entry) for a folder, with symlinks followed."""
        found: dict[str, tuple[str, Entry]] = {}
        self._collect(self.snapshot.follow(folder), ROOT, skip, found, ())
        return found

    def _collect(
        self,
        folder: str,
        prefix: str,
        skip: Callable[[str], bool],
        found: dict[str, tuple[str, Entry]],
        links: tuple[str, ...],
    ) -> None:
        for name, entry in self.snapshot.files(folder).items():
            relative, path = join(prefix, name), join(folder, name)
            if skip(relative):
                continue
            if entry.mode == SYMLINK:
                link, path = path, self.snapshot.follow(path)
                target = self.snapshot.entry(path)
                if target is None:
                    raise BadInput(
                        "broken_link", f"{link} points to {path}, which is not committed"
                    )
                if link in links or is_within(link, path):
                    raise BadInput("link_loop", f"{link} points to a folder that holds it")
                if target.mode == TREE:
                    self._collect(path, relative, skip, found, (*links, link))
                    continue
                entry = target
            if entry.mode == SUBMODULE:
                raise BadInput(
                    "submodule", f"{path} is a submodule; its files are in no commit here"
                )
            found[relative] = (path, entry)
