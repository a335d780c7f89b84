"""Workers that die. The work is a builtin, so that no process need import anything heavy."""

import os
import socket

import pytest

from vivjax.errors import InputError
from vivjax.jobs import workers


class Fatal:
    """Kills the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_an_item_that_kills_its_process_costs_only_itself():
    tasks = [[1, 2], [3, Fatal(), 4], *([number] for number in range(5, 12))]
    with workers.processes(list, lambda _: 0, 2) as spread:
        assert sorted(spread(tasks)) == list(range(12))


def test_an_address_with_no_scheduler_gets_a_message(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match="no Dask scheduler answers"), workers.cluster(list, str, address):
            pass


def test_a_worker_with_other_code_refuses():
    with pytest.raises(InputError, match="another build"):
        workers._work_there("other", b"", b"")
