"""How one sample is taken: a workload's run, or an echo server's under load."""
import contextlib
import functools
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Union

Sample = dict[str, float]

EXIT_SKIPPED = 77
OLDEST_GO = 23
TIMEOUT_SECONDS = 120
LOAD_SECONDS = 2
SMOKE_SECONDS = 0.1
SMOKE_DIVISOR = 500
SMALLEST_SIZE = 4
PEER_PROGRAMS = {"epoll": "epoll-echo", "State Threads": "state-threads", "Boost.Fiber": "boost-fiber"}


class Skipped(Exception):
    """Something that the experiment needs is not on this machine."""


class Failed(Exception):
    """The experiment ran and gave no figure."""


@dataclass(frozen=True)
class Command:
    argv: list[str]
    environment: dict[str, str]
    core: Optional[int] = None


class Bench:
    """The build under test, and how to start each side's programs."""

    def __init__(self, build: Path, smoke: bool) -> None:
        self.library = build / "libweft.so"
        self.tools = build / "tools"
        self.programs = build / "test" / "bench"
        self.smoke = smoke

    def size(self, full: int) -> int:
        return max(full // SMOKE_DIVISOR, SMALLEST_SIZE) if self.smoke else full

    def environment(self, side: str) -> dict[str, str]:
        if side != "Weft":
            return dict(os.environ)
        return {**os.environ, "LD_PRELOAD": str(self.library), "WEFT_REQUIRE": "1"}

    def peer(self, side: str) -> str:
        if side == "Go":
            return self.go_peer
        program = self.programs / PEER_PROGRAMS[side]
        if not program.exists():
            raise Skipped(f"{side} was not installed when the build was configured")
        return str(program)

    @functools.cached_property
    def go_peer(self) -> str:
        if not shutil.which("go"):
            raise Skipped("go is not on PATH")
        version = self.output(Command(["go", "version"], dict(os.environ)))[0]
        minor = re.search(r"go1\.(\d+)", version)
        if minor and int(minor[1]) < OLDEST_GO:
            raise Skipped(f"the Go on PATH is 1.{minor[1]}; the peer needs 1.{OLDEST_GO} or later")
        program = str(self.programs / "go-peer")
        source = str(Path(__file__).resolve().parents[1] / "peers" / "peer.go")
        self.output(Command(["go", "build", "-o", program, source], dict(os.environ)))
        return program

    @contextlib.contextmanager
    def running(self, command: Command, stderr: int) -> Iterator["subprocess.Popen[str]"]:
        """Start a command, and leave none of its processes behind."""
        def prepare() -> None:
            files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
            if command.core is not None:
                os.sched_setaffinity(0, {command.core})

        if not shutil.which(command.argv[0]):
            raise Failed(f"{command.argv[0]} is not built")
        with subprocess.Popen(command.argv, env=command.environment, cwd=self.programs, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr,
                              preexec_fn=prepare, start_new_session=True) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def output(self, command: Command) -> tuple[str, str]:
        with self.running(command, subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                raise Failed(f"no result after {TIMEOUT_SECONDS} s") from None
        if process.returncode == EXIT_SKIPPED:
            raise Skipped(stderr.strip())
        if process.returncode:
            raise Failed(ending(process.returncode, stderr))
        return stdout, stderr


def ending(status: int, stderr: str) -> str:
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return ": ".join([str(how), *stderr.strip().splitlines()[-1:]])


@dataclass(frozen=True)
class Workload:
    side: str
    name: str
    size: Optional[int] = None
    procs: Optional[int] = None

    def __str__(self) -> str:
        procs = self.procs and f"at GOMAXPROCS={self.procs}"
        return " ".join(str(word) for word in (self.side, self.name, self.size, procs) if word)

    def run(self, bench: Bench) -> Sample:
        threaded = self.side in ("Weft", "native")
        argv = [str(bench.programs / "workloads") if threaded else bench.peer(self.side), self.name]
        if self.size or bench.smoke:
            argv.append(str(bench.size(self.size or 0)))
        environment = bench.environment(self.side)
        if self.procs:
            environment["GOMAXPROCS"] = str(self.procs)
        stdout, stderr = bench.output(Command(argv, environment))
        others = re.findall(r"^(\w+)=(-?[\d.]+)$", stderr, re.MULTILINE)
        return {"main": float(stdout), **{name: float(value) for name, value in others}}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def await_listener(server: "subprocess.Popen[str]", port: int) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.005)
    raise Failed("the server did not listen")


@dataclass(frozen=True)
class Echo:
    side: str
    connections: int
    pinned: bool
    reads_by: str = "read"
    reconnect: bool = False

    def __str__(self) -> str:
        return (f"{self.side} echo by {self.reads_by}, {self.connections} connections"
                + ", reconnecting" * self.reconnect + ", unpinned" * (not self.pinned))

    def cores(self) -> tuple[Optional[int], Optional[int]]:
        if not self.pinned:
            return None, None
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise Skipped("pinning needs two cores")
        return cores[0], cores[-1]

    def server(self, bench: Bench, port: int) -> list[str]:
        if self.side in ("Weft", "native"):
            return [str(bench.tools / "programs" / "echo-server"), str(port), self.reads_by]
        return [bench.peer(self.side), *([] if self.side == "epoll" else ["echo"]), str(port)]

    def load(self, bench: Bench, port: int, pid: int) -> list[str]:
        return [str(bench.tools / "weft"), "load", "--json", f"--port={port}", f"--pid={pid}",
                f"--connections={bench.size(self.connections)}",
                f"--mode={'churn' if self.reconnect else 'closed'}",
                f"--duration={SMOKE_SECONDS if bench.smoke else LOAD_SECONDS}"]

    def run(self, bench: Bench) -> Sample:
        port = free_port()
        server_core, client_core = self.cores()
        command = Command(self.server(bench, port), bench.environment(self.side), server_core)
        with tempfile.TemporaryFile("w+") as log, bench.running(command, log.fileno()) as server:
            try:
                await_listener(server, port)
                load = Command(self.load(bench, port, server.pid), bench.environment("native"), client_core)
                result = json.loads(bench.output(load)[0])
            finally:
                if server.poll() is not None:
                    log.seek(0)
                    raise Failed(f"the server ended: {ending(server.returncode, log.read())}")
        try:
            return {"cpu": result["cpu_us_per_request"], "p99": result["p99_us"]}
        except KeyError as missing:
            raise Failed(f"the load generator gave no {missing}") from None


Experiment = Union[Workload, Echo]
