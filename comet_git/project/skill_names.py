"""Which Skill an eval file means by a name."""

from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, join
from comet_git.project.skills import (
    SkillFinder,
    frontmatter_of,
    parent_of,
    skill_file,
    skill_name,
)
from comet_git.project.source import Source


def bare_name(name: str) -> str:
    """Return a name without its `plugin:`, its leading slash or its folders."""
    return name.strip().rstrip("/").rpartition(":")[2].rpartition("/")[2].lower()


def find_skill(source: Source, name: str, near: str, where: str, advice: str) -> str:
    """Return the path of the Skill with this folder or frontmatter name, the nearest to `near`.

    Raise `BadInput`, naming `where` and ending in `advice`, if the repository has none.
    """
    wanted = bare_name(name)
    sibling = join(parent_of(near), wanted)
    if wanted.strip(".") and skill_file(source.children(sibling)):
        return sibling
    known = _paths_by_name(source)
    if wanted in known:
        source.children(known[wanted])
        return known[wanted]
    import difflib

    source.snapshot.entry(ROOT)  # A Skill of that name may appear anywhere.
    nearest = difflib.get_close_matches(wanted, known, n=1, cutoff=0)
    hint = f" (the nearest is {nearest[0]!r})" if nearest else ""
    problem = f"{name!r} is ambiguous, since no Skill here has that name{hint}"
    raise BadInput("unknown_skill", f"{where}: {problem}; {advice}")


def _paths_by_name(source: Source) -> dict[str, str]:
    def search() -> dict[str, str]:
        # With a separate trace, so that the caller's result does not depend on every Skill.
        apart = source.traced()
        paths = SkillFinder(apart.snapshot.objects).find(apart.snapshot.tree)
        declared = {frontmatter_of(apart, path).name.lower(): path for path in paths}
        declared.pop("", None)
        return declared | {skill_name(apart, path).lower(): path for path in paths}

    return source.derived("skill-names", source.snapshot.tree, search)
