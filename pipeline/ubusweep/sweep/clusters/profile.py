"""A cluster profile: which batch jobs to ask for, in one format for every batch system."""

import re
import socket
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, model_validator

from ubusweep.errors import InputError
from ubusweep.records import Count, Positive, Record, read_toml, suggestion
from ubusweep.sweep.clusters.machine import interface_addresses

PLACEHOLDER = "FILL_IN"
LEAST_MEMORY_PER_WORKER = 100_000_000


def _directive(text: str) -> str:
    if PLACEHOLDER in text:
        raise ValueError(f"still says {PLACEHOLDER}; fill it in, or delete it if your site needs none")
    if not text.strip() or not text.isprintable():
        raise ValueError(f"must be one line of text, not {text!r}")
    return text


def _name(text: str) -> str:
    # The batch systems do not agree on how these are escaped in a directive.
    if set(text) & set("'\"\\"):
        raise ValueError(f"cannot contain quotes or backslashes, as {text!r} does")
    return _directive(text)


def _seconds(walltime: Any) -> int:
    # str() admits TOML's unquoted time. Shorter forms are refused, as each system reads them differently.
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", str(walltime)):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        if total := ((24 * days + hours) * 60 + minutes) * 60 + seconds:
            return total
    raise ValueError(f'must be a time above zero, as "HH:MM:SS" or "D-HH:MM:SS", not {walltime!r}')


Directive = Annotated[str, AfterValidator(_directive)]
Name = Annotated[str, AfterValidator(_name)]


class Profile(Record):
    """The keys are described in docs/clusters.md. `memory` is in bytes and all times are in seconds."""

    system: Literal["slurm", "pbs", "sge", "lsf"]
    partition: Name | None = None
    account: Name | None = None
    jobs: Count
    cores: Count
    memory: ByteSize
    walltime: Annotated[int, BeforeValidator(_seconds)]
    setup: tuple[str, ...] = ()
    directives: tuple[Directive, ...] = ()
    omit_directives: tuple[Directive, ...] = ()
    parallel_environment: Name | None = None
    python: str | None = None
    interface: Name | None = None
    host: Name | None = None
    connect_timeout: Positive = 300.0
    poll_interval: Positive = 10.0

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.memory_per_worker < LEAST_MEMORY_PER_WORKER:
            raise InputError(
                f"memory leaves each of a job's {self.cores} workers {self.memory_per_worker} bytes; "
                'give the whole job\'s, with a unit, such as "16GB"'
            )
        if self.interface and self.host:
            raise InputError("give either interface or host, not both")
        if self.system == "sge" and self.cores > 1 and not self.parallel_environment:
            raise InputError("SGE needs a parallel_environment for jobs of several cores")
        if self.system != "sge" and self.parallel_environment:
            raise InputError("parallel_environment is only for SGE")
        return self

    @property
    def memory_per_worker(self) -> int:
        return self.memory // self.cores

    def scheduler_host(self) -> str:
        """The address of this machine at which compute nodes reach the scheduler."""
        if self.interface:
            return _address_of(self.interface)
        host = self.host or socket.gethostname()
        try:
            with socket.socket() as trial:
                trial.bind((host, 0))
                address = trial.getsockname()[0]
        except (OSError, TypeError) as error:
            raise InputError(f"cannot listen at host {host!r} ({error}); set interface or host") from None
        if address == "0.0.0.0":
            raise InputError(f"host must be one address of this machine, not {host!r}")
        return address


def _address_of(interface: str) -> str:
    addresses = interface_addresses()
    if interface not in addresses:
        raise InputError(f"this machine has no interface {interface!r}; {suggestion(interface, addresses)}")
    return addresses[interface]


def load_profile(path: Path) -> Profile:
    keys = read_toml(path, "cluster profile")
    try:
        profile = Profile(**keys)
        profile.scheduler_host()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return profile
