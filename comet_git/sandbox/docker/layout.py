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
    """The image, with all but its system folders given to the agent's user."""
    recipe = HANDED_OVER.format(image=image, owner=owner, system=SYSTEM_FOLDERS)
    return images.of_recipe(recipe, "image_build", "the task's image, for a non-root user,")


def workdir_of(image: str, layout: ContainerLayout, images: Images) -> str:
    """Where the workspace is mounted. Nothing can be mounted over `/`."""
    return (layout.workdir or images.workdir(image)).rstrip("/") or WORKSPACE


def copy_out(workdir: str, seeder: DockerSandbox, owner: str) -> None:
    """Fills the workspace, mounted at SEED, with the image's files that it is going to cover."""
    script = 'if [ -d "$1" ]; then cp -a "$1/." "$2"; fi && chown -hR "$3" "$2"'
    seeder.chore(script, workdir, SEED, owner)


def open_top_folder(sandbox: DockerSandbox) -> None:
    """Lets the agent make `/output` and the like, yet not move `/bin`. No layer can hold this."""
    sandbox.chore("chmod 1777 /")
