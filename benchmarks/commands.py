"""Running the command line, and measuring what it used."""

import sys
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    driver_bytes: int
    worker_bytes: int
    output: str

    @property
    def cell_bytes(self) -> int:
        """The peak of the process that ran the cells: a worker, or else the driver."""
        return self.worker_bytes or self.driver_bytes


def _text(file):
    file.seek(0)
    return file.read()


def command(*arguments: object) -> Usage:
    """Workers are killed and never waited for, so their use has to be sampled while they live."""
    line, start = [sys.executable, "-m", "ubusweep", *map(str, arguments)], time.perf_counter()
    cpu: dict[int, float] = {}
    peak: dict[int, int] = {}
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        driver = psutil.Popen(line, stdout=output, stderr=errors)
        family, listed = [driver], start
        while driver.poll() is None:
            with suppress(psutil.Error):
                if time.perf_counter() > listed + 0.25:
                    family, listed = [driver, *driver.children(recursive=True)], time.perf_counter()
                for process in family:
                    cpu[process.pid] = sum(process.cpu_times()[:2])
                    peak[process.pid] = max(peak.get(process.pid, 0), process.memory_info().rss)
            time.sleep(0.05)
        if driver.returncode:
            sys.exit(_text(errors))
        seconds, own = time.perf_counter() - start, peak.pop(driver.pid)
        return Usage(seconds, sum(cpu.values()), own, max(peak.values(), default=0), _text(output))
