"""The benchmark table: what each row measures, what it is compared with, and its targets."""
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Optional

from runner.experiments import Echo, Experiment, Workload


@dataclass(frozen=True)
class Figure:
    experiment: Experiment
    name: str = "main"


@dataclass(frozen=True)
class Target:
    """A limit on Weft's figure: as a ratio to the other figure, as an excess over it, or by itself."""
    limit: float
    kind: Literal["ratio", "excess", "value"] = "ratio"


@dataclass(frozen=True)
class Comparison:
    label: str
    figure: Figure
    target: Optional[Target] = None


@dataclass(frozen=True)
class Row:
    """Lower is better in every row."""
    name: str
    unit: str
    weft: Figure
    comparisons: list[Comparison]

    def figures(self) -> list[Figure]:
        return [self.weft, *(comparison.figure for comparison in self.comparisons)]


Sides = dict[str, Optional[Target]]

TWICE_AS_FAST = Target(0.5)
NOT_BEHIND = Target(1.05)
FLAT_TIME = Target(1.5)  # ten times the size; the allowance is for cache misses
FLAT_MEMORY = Target(1.1)
NO_COLLAPSE = Target(2)


def versus(name: str, unit: str, weft: Experiment, sides: Sides, figure: str = "main") -> Row:
    return Row(name, unit, Figure(weft, figure),
               [Comparison(side, Figure(replace(weft, side=side), figure), target)
                for side, target in sides.items()])


def workload(name: str, sides: Sides, size: Optional[int] = None) -> Row:
    return versus(name, "ns", Workload("Weft", name, size), sides)


def scheduler_rows() -> Iterator[Row]:
    fibers: Sides = {"State Threads": None, "Boost.Fiber": None}
    yield workload("condvar", {"native": Target(0.1), "Go": Target(0.5), **fibers})
    yield workload("create-join", {"native": Target(0.1), "Go": Target(0.75), **fibers})

    lateness = Workload("Weft", "lateness", 1000)
    yield versus("lateness", "us, p99", lateness, {"native": Target(0.5), "Go": None})
    yield versus("lateness-fairness", "fastest / slowest spinner", lateness,
                 {"native": Target(2, "value")}, "unfairness")

    crowd = Workload("Weft", "cold-start", 30_000)
    yield versus("idle-thread", "KB", crowd, {"native": Target(0.4), "Go": None}, "memory")
    yield versus("cold-start", "ns", crowd, {"native": TWICE_AS_FAST, "Go": None})
    for name in ("mutex", "queue"):
        yield workload(name, {"native": TWICE_AS_FAST, "Go": None})
    yield workload("broadcast", {"native": TWICE_AS_FAST}, 10_000)
    yield workload("barrier", {"native": TWICE_AS_FAST})
    yield workload("future", {"native": TWICE_AS_FAST, "Boost.Fiber": None})


def parity_rows() -> Iterator[Row]:
    yield workload("compute", {"native": Target(1.03)})
    for name in ("xz", "openmp", "file-read", "fsync", "uncontended", "round-trip", "bulk-send",
                 "bulk-receive"):
        yield workload(name, {"native": NOT_BEHIND})
    yield versus("activation", "ns", Workload("Weft", "one-thread"), {"native": Target(3e6, "excess")})
    yield workload("no-thread", {"native": Target(0.3e6, "excess")})


def untargeted_rows() -> Iterator[Row]:
    for name in ("std-condvar", "timed-condvar", "semaphore", "pipe", "socketpair", "kill-sigwait",
                 "kill-handler", "rwlock", "short-sleep", "many-sleeps", "timeouts", "malloc", "stdio"):
        yield workload(name, {"native": None})
    yield workload("yield", {"native": None, "Go": None})
    yield versus("mostly-idle", "% of a core", Workload("Weft", "mostly-idle"), {"native": None})


def many_procs_rows() -> Iterator[Row]:
    def row(suffix: str, name: str, unit: str, figure: str) -> Row:
        return Row(f"procs64-{name}{suffix}", unit, Figure(Workload("Weft", name, procs=64), figure),
                   [Comparison("default GOMAXPROCS", Figure(Workload("Weft", name), figure), NO_COLLAPSE)])

    for name in ("condvar", "create-join", "mutex", "queue", "barrier", "pipe", "many-sleeps", "compute"):
        yield row("", name, "ns", "main")
        yield row("-cpu", name, "CPU ns", "cpu")
    yield row("", "mostly-idle", "% of a core", "main")


def scaling_rows() -> Iterator[Row]:
    stages = {"start": "main", "steady": "steady", "timeout": "timeout", "end": "end", "memory": "memory"}
    for noun, small in (("connection", 1_900), ("thread", 100_000)):
        few, many = (Workload("Weft", f"{noun}-life", size) for size in (small, 10 * small))
        for stage, figure in stages.items():
            unit, target = ("KB", FLAT_MEMORY) if stage == "memory" else ("ns", FLAT_TIME)
            yield Row(f"scale-{noun}s-{stage}", f"{unit} each of {many.size:,}", Figure(many, figure),
                      [Comparison(f"Weft at {small:,}", Figure(few, figure), target)])


def server_rows(pinned: bool) -> Iterator[Row]:
    def row(name: str, weft: Echo, sides: Sides, figure: str = "cpu") -> Row:
        unit = "CPU us" if figure == "cpu" else "us, p99"
        if pinned:
            return versus(f"pinned-{name}", unit, weft, sides, figure)
        untargeted: Sides = {side: None for side in sides if side != "State Threads"}
        return versus(f"floating-{name}", unit, weft, untargeted, figure)

    peers: Sides = {"epoll": Target(1.1), "Go": Target(1), "State Threads": None}
    busy = Echo("Weft", 10_000, pinned)
    yield row("echo-100", Echo("Weft", 100, pinned), {"native": None, **peers})
    yield row("echo-10000", busy, {"native": Target(0.75), **peers})
    yield row("p99-10000", busy, {"native": Target(0.5), "epoll": None, "Go": None}, "p99")
    for reads_by in ("poll", "fgets"):
        yield row(f"{reads_by}-10000", replace(busy, reads_by=reads_by), {"native": Target(0.65)})
    yield row("reconnect", Echo("Weft", 100, pinned, reconnect=True),
              {"native": Target(0.5), "epoll": None, "Go": None})


def all_rows() -> list[Row]:
    return [*scheduler_rows(), *parity_rows(), *untargeted_rows(), *many_procs_rows(), *scaling_rows(),
            *server_rows(pinned=True), *server_rows(pinned=False)]
