"""How many files are under way at once."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from gpuseg.jobs.job import make_job
from gpuseg.jobs.plan import plan
from gpuseg.jobs.scheduling.running import run_here
from gpuseg.jobs.scheduling.slots import Slots
from gpuseg.jobs.work import Reading
from gpuseg.runtime import threads
from tests.commands import save_pictures


def test_another_file_is_in_flight_while_the_workers_compute(tmp_path):
    in_flight, side_by_side, computing, most = threading.Barrier(3), threading.Barrier(2), [], []
    arrivals = itertools.count()

    @dataclass(frozen=True)
    class Watch:
        name = "watch"
        backend: str = "cpu"

        def __call__(self, work):
            in_flight.wait(30)
            with work.computing():
                computing.append(work)
                if next(arrivals) % 3 < 2:  # the last of each three has no partner
                    side_by_side.wait(30)
                    time.sleep(0.02)  # in which the third would come in, if nothing kept it out
                most.append(len(computing))
                computing.remove(work)
            work.output(".txt").touch()
            return {"threads": threads.available(1 << 30)}

    save_pictures(tmp_path / "in", [f"{number}.png" for number in range(12)])
    outcomes = []
    items = plan([tmp_path / "in"], Path(tmp_path / "out")).items
    run_here(make_job(Watch(), Reading(), False), items, 2, outcomes.append)
    assert [(outcome.status, outcome.details["threads"]) for outcome in outcomes] == [("done", 1)] * 12
    assert max(most) == 2


def test_fewer_files_may_compute_than_are_in_flight():
    slots = Slots(cores=4, side_by_side=4, most_computing=1)

    def compute():
        with slots.computing(100):
            return "computed"

    with ThreadPoolExecutor(1) as pool:
        with slots.computing(1 << 30):
            second = pool.submit(compute)
            assert not wait([second], timeout=0.1).done
        assert second.result(30) == "computed"


def test_a_huge_picture_is_held_alone_and_gets_every_core():
    slots = Slots(cores=4, side_by_side=4)

    def hold(pixels):
        with slots.holding(pixels):
            return threads.available(pixels)

    with ThreadPoolExecutor(1) as pool:
        with slots.holding(1 << 30):
            assert threads.available(1 << 30) == 4
            small = pool.submit(hold, 1 << 20)
            assert not wait([small], timeout=0.1).done
        assert small.result(30) == 1
