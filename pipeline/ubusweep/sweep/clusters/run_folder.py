"""The private folder through which a driver briefs its jobs, and in which they keep their logs."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ubusweep.errors import WorkError
from ubusweep.sweep.clusters import settings

LOG_TAIL_LINES = 15


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def key(self) -> Path:
        return self.path / "key.pem"

    @property
    def certificate(self) -> Path:
        return self.path / "certificate.pem"

    @property
    def address(self) -> Path:
        """Holds the scheduler's address, and appears once the scheduler listens."""
        return self.path / "address"

    @property
    def tls(self) -> dict[str, Any]:
        return settings.tls(self.certificate.read_text(), self.key.read_text())

    @property
    def scratch(self) -> Path:
        """Dask puts this on `sys.path`, so its default, which another user could have made, will not do."""
        return self.path / "dask-scratch-space"

    def log(self, name: str) -> Path:
        return self.path / f"{name}.log"

    def log_tail(self, name: str) -> str:
        log = self.log(name)
        try:
            with log.open("rb") as file:
                file.seek(max(0, log.stat().st_size - 4096))
                lines = file.read().decode(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        except FileNotFoundError:
            return f"It wrote no log. If it started, can its node write to {self.path}?"
        return "\n  ".join([f"Its log, {log}, ends:", *lines]) if lines else f"Its log, {log}, is empty."

    def command(self, name: str, workers: int, python: str | None = None) -> list[str]:
        """What a job runs to start its workers."""
        launch = Path(__file__).with_name("launch.py")
        return [python or sys.executable, "-Pu", str(launch), str(self.path), name, str(workers)]

    def write_briefing(self, preload: Sequence[str], local: bool) -> None:
        briefing = {
            "folder": str(Path.cwd()),
            "path": [entry for entry in sys.path if isinstance(entry, str)],
            "environment": settings.ONE_THREAD,
            "preload": list(preload),
            "local_driver": os.getpid() if local else None,
        }
        self.write(self.path / "briefing.json", json.dumps(briefing))

    def write(self, path: Path, text: str) -> None:
        """The file appears whole, and only its owner can read it."""
        try:
            with tempfile.NamedTemporaryFile(dir=self.path, delete=False) as file:
                file.write(os.fsencode(text))
            Path(file.name).replace(path)
        except OSError as error:
            raise WorkError(f"cannot write {path}: {error.strerror}") from None

    def clear(self) -> None:
        """Remove everything but the logs that say something."""
        with suppress(OSError):  # gone already, or another user's
            for entry in self.path.iterdir():
                with suppress(OSError):
                    if entry.is_dir():
                        shutil.rmtree(entry)
                    elif entry.suffix != ".log" or not entry.stat().st_size:
                        entry.unlink()
        with suppress(OSError):
            self.path.rmdir()


def clear_abandoned(work_folder: Path) -> None:
    """Remove the keys that killed drivers left. Only for the holder of the store's lock."""
    for path in work_folder.glob("run-*"):
        RunFolder(path).clear()


@contextmanager
def new_run_folder(work_folder: Path) -> Iterator[RunFolder]:
    try:
        work_folder.mkdir(parents=True, exist_ok=True)
        folder = RunFolder(Path(tempfile.mkdtemp(prefix="run-", dir=work_folder)).resolve())
    except OSError as error:
        raise WorkError(f"cannot make a folder in {work_folder}: {error.strerror}") from None
    try:
        yield folder
    finally:
        folder.clear()
