"""Tasks written for Harbor, which keep their files in the image and expect a root agent."""

from comet_git.model.sandbox import ContainerLayout
from comet_git.sandbox.docker.images import Images
from comet_git.sandbox.docker.sandbox import WORKSPACE, DockerSandbox

SEED = "/comet/seed"
SYSTEM_FOLDERS = "/bin|/boot|/dev|/etc|/lib*|/proc|/run|/sbin|/sys|/tmp|/usr|/var|/opt|/logs"

HANDED_OVER = """\
FROM {image}
USER 0:0
RUN mkdir -p /logs/agent /logs/artifacts /logs/verifier && chown {owner} /logs/* \\
 && for path in /*; do case $path in {system}) ;; *) chown -hR {owner} "$path" ;; esac; done
"""


def handed_over(image: str, owner: str, images: Images) -> str:
    """Return an image in which the agent's user owns all but the system folders."""
    recipe = HANDED_OVER.format(image=image, owner=owner, system=SYSTEM_FOLDERS)
    return images.of_recipe(recipe, "image_build", "the task's image, for a non-root user,")


def workdir_of(image: str, layout: ContainerLayout, images: Images) -> str:
    """Return where to mount the workspace: never `/`, since nothing can be mounted over it."""
    return (layout.workdir or images.workdir(image)).rstrip("/") or WORKSPACE


def copy_out(workdir: str, seeder: DockerSandbox, owner: str) -> None:
    """Copy the image's files that the workspace will cover into the workspace, mounted at SEED."""
    script = 'if [ -d "$1" ]; then cp -a "$1/." "$2"; fi && chown -hR "$3" "$2"'
    seeder.chore(script, workdir, SEED, owner)


def open_top_folder(sandbox: DockerSandbox) -> None:
    """Let the agent create `/output` and the like, but not move `/bin`.

    This is done in the container, since an image layer cannot set the mode of `/`.
    """
    sandbox.chore("chmod 1777 /")
