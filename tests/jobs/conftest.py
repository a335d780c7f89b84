import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

DIE_ONCE = """
import contextlib, os, signal

def die_once():
    with contextlib.suppress(FileNotFoundError):
        os.unlink(token)
        os.kill(os.getpid(), signal.SIGKILL)
"""


class Cluster:
    """A real scheduler and two worker processes on loopback, with no nanny to bring a worker back."""

    def __init__(self, client, processes, scratch):
        self.client, self.processes, self.address = client, processes, client.scheduler.address
        self.token = scratch / "token"

    def prepare(self, code):
        """Run code on the workers. The first to call its `die_once` is killed there and then."""
        self.token.touch()
        self.client.run(exec, DIE_ONCE + code, {"token": str(self.token)})

    def killed(self):
        return sum(process.poll() == -signal.SIGKILL for process in self.processes.values())


@pytest.fixture
def dask_cluster(tmp_path_factory, monkeypatch):
    distributed = pytest.importorskip("distributed")
    scratch, started = tmp_path_factory.mktemp("dask"), {}
    monkeypatch.setattr("vivjax.jobs.workers.CONNECT_S", 300)  # A loaded machine answers late.
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "300s")

    def start(name, *arguments):
        common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *common, f"--scheduler-file={scratch / 'scheduler.json'}"]
        with (scratch / f"{name}.log").open("w") as log:
            started[name] = subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=log)

    try:
        start("scheduler", "scheduler", "--port=0")
        for name in "ab":
            start(name, "worker", f"--name={name}", "--nthreads=1", "--no-nanny", f"--local-directory={scratch}")
        while not (scratch / "scheduler.json").exists():
            assert started["scheduler"].poll() is None, (scratch / "scheduler.log").read_text()
            time.sleep(0.1)
        with distributed.Client(scheduler_file=scratch / "scheduler.json", set_as_default=False, timeout=300) as client:
            client.wait_for_workers(2, timeout=300)
            yield Cluster(client, started, scratch)
    finally:
        for process in started.values():
            process.kill()
            process.wait()
