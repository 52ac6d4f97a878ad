"""Rubric profiles: the built-in ones by name, or a file of the repository by its path."""

from functools import cache

from comet_git.model.codec import decode
from comet_git.model.errors import BadInput
from comet_git.model.rubric import Profile
from comet_git.project.bundled import bundled
from comet_git.project.source import Source

BUILT_IN = ("generic", "workflow", "authoring")


def load_profile(source: Source, name: str) -> Profile:
    if name in BUILT_IN:
        return built_in_profile(name)
    document = source.document(name, "profile")
    if document is None:
        raise BadInput(
            "unknown_profile",
            f"the profile {name!r} is neither built in ({', '.join(BUILT_IN)}) nor a committed "
            f"file; the built-in ones, to copy and change, are in {bundled('tasks', 'profiles')}",
        )
    return decode(Profile, {**document, "name": name})


@cache
def built_in_profile(name: str) -> Profile:
    from comet_git.project.documents import read_yaml

    path = bundled("tasks", "profiles", f"{name}.yaml")
    return decode(Profile, {**read_yaml(path.read_bytes(), str(path), "profile"), "name": name})
