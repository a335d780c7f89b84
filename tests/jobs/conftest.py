import subprocess
import sys
import time
from pathlib import Path

import pytest


class Cluster:
    """A real scheduler and two worker processes on loopback, with no nanny to bring a worker back."""

    def __init__(self, client, workers):
        self.client, self.workers, self.address = client, workers, client.scheduler.address

    def kill_a_busy_worker(self):
        """Whether there was one."""
        names = {address: each["name"] for address, each in self.client.scheduler_info()["workers"].items()}
        busy = [names[address] for address, tasks in self.client.processing().items() if tasks]
        if busy:
            self.workers[busy[0]].kill()
        return bool(busy)


@pytest.fixture
def dask_cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    scratch, started = tmp_path_factory.mktemp("dask"), {}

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
        with distributed.Client(scheduler_file=scratch / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
            yield Cluster(client, started)
    finally:
        for process in started.values():
            process.kill()
            process.wait()
