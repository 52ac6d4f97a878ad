"""A real Docker engine of the tests' own, which can reach nothing and which nothing else uses.

Each pytest process starts one in new network, mount and process namespaces, so its containers and
mounts end with it. With `network: host`, containers share the engine's empty network; start a
server for them inside `with docker_engine.network():`.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.programs import CHECKOUT, STRICT, TOOLS

BASE_IMAGE = "comet-test/base:1"
"""Debian with bash, python3 and git, and no agent."""

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CLONE_NEWNET = 0x40000000

# The engine lives as long as our end of its stdin is open, however we end.
START = """
mount -t tmpfs tmpfs /run
python=$1; shift
"$python" -c 'import fcntl, socket, struct  # Brings loopback up.
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 0x41))'
echo '{}' > config.json
exec 3<&0
dockerd --config-file config.json --host "unix://$PWD/docker.sock" --data-root "$PWD/data" \
    --exec-root /run/engine --pidfile /run/engine.pid --cgroup-parent "$1" \
    --bridge none --iptables=false --ip-forward=false --ip-masq=false &
engine=$!
(read -r _ <&3 || kill "$engine") &
wait "$engine"
"""


class Engine:
    image = BASE_IMAGE

    def __init__(self, folder, pid):
        import docker

        self.url = f"unix://{folder}/docker.sock"
        self.client = docker.DockerClient(base_url=self.url, version="1.41", timeout=300)
        self._pid = pid

    @property
    def sandbox(self):
        """The `sandbox` section of a config that uses this engine."""
        return {"kind": "docker", "image": self.image, "network": "host"}

    def containers(self):
        return self.client.api.containers(all=True)

    @contextmanager
    def network(self):
        """Sockets, threads and processes made in this block are on the engine's loopback."""
        with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{self._pid}/ns/net") as its:
            _join(its)
            try:
                yield
            finally:
                _join(ours)


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


def _give_up(reason):
    (pytest.fail if STRICT else pytest.skip)(f"no Docker engine can start here: {reason}")


def _base_tarball():
    tarball = TOOLS / "docker-base.tar"
    if not tarball.exists():
        env = {"PATH": SYSTEM_PATH, "COMET_TEST_TOOLS": str(TOOLS)}
        built = subprocess.run(CHECKOUT / ".ci/docker-image", env=env, capture_output=True)
        if built.returncode:
            _give_up(f".ci/docker-image failed: {built.stderr[-500:].decode()}")
    return tarball


def _await_answer(engine, daemon, log):
    deadline = time.monotonic() + 120
    while daemon.poll() is None and time.monotonic() < deadline:
        try:
            return engine.client.ping()
        except OSError:
            time.sleep(0.1)
    return _give_up(log.read_text()[-500:])


@contextmanager
def private_engine():
    if sys.platform != "linux" or os.getuid() != 0:
        _give_up("it takes root on Linux")
    if not shutil.which("dockerd", path=SYSTEM_PATH):
        _give_up("dockerd is not installed")
    tarball = _base_tarball()
    # A socket's path must be short, which pytest's own folders are not.
    with tempfile.TemporaryDirectory(prefix="comet-engine-", dir="/tmp") as folder:
        log = Path(folder, "log")
        namespaces = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with (
            log.open("w") as output,
            subprocess.Popen(
                [*namespaces, "sh", "-ec", START, "sh", sys.executable, "/comet-tests"],
                cwd=folder,
                env={"PATH": SYSTEM_PATH},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as daemon,
        ):
            engine = Engine(folder, daemon.pid)
            _await_answer(engine, daemon, log)
            engine.client.api.import_image_from_file(str(tarball), *BASE_IMAGE.split(":"))
            yield engine
            engine.client.close()


@pytest.fixture(scope="session")
def session_engine():
    with private_engine() as engine:
        yield engine


@pytest.fixture
def docker_engine(session_engine, sealed_environment, monkeypatch):
    """Points DOCKER_HOST at the private engine."""
    monkeypatch.setenv("DOCKER_HOST", session_engine.url)
    return session_engine
