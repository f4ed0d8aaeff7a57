"""gdb commands that show a program's threads under Weft, where gdb itself sees only kernel threads.

A core's registers cannot be set, so a thread that is not running is reached with an unwinder: it makes the
thread's saved registers the caller of a kernel thread's innermost frame, and a filter hides that frame.
"""
import itertools
from contextlib import contextmanager
from typing import Any, Iterator, Optional

import gdb  # type: ignore[import]

FIELDS: dict[str, tuple[int, int]] = {}  # offset and size
CONSTANTS: dict[str, int] = {}
NAMES: dict[str, list[str]] = {}
# The build fills the tables here.

REGISTERS = [field.removeprefix("g.regs.") for field in FIELDS if field.startswith("g.regs.")]
PID_LIMIT = 1 << 22
POINTER_SIZE = 8
DESCRIPTOR_REASONS = ("read", "write", "accept", "connect", "poll")
STUB_JUMP = bytes.fromhex("65ff242500000000")  # jmp gs:[0], which follows lea rcx, [after the syscall]
LEA_LENGTH, DISPLACEMENT_LENGTH, SYSCALL_LENGTH, STUB_REACH = 7, 4, 2, 128


def read(address: int, size: int) -> bytes:
    try:
        return bytes(gdb.selected_inferior().read_memory(address, size))
    except gdb.MemoryError:
        raise gdb.GdbError(f"Weft's records are corrupted or missing: cannot read {address:#x}") from None


def safe_text(raw: bytes) -> str:
    """Up to the first NUL, with whatever the terminal could misread escaped."""
    text = raw.partition(b"\0")[0].decode(errors="backslashreplace")
    text = "".join(c if c.isprintable() else "".join(f"\\x{b:02x}" for b in c.encode()) for c in text)
    if gdb.host_charset().upper() == "UTF-8":
        return text
    return text.encode("ascii", "backslashreplace").decode()


class Record:
    """A copy of the root, a G or an M."""

    def __init__(self, kind: str, address: int) -> None:
        self.kind = kind
        self.data = read(address, CONSTANTS[kind])

    def raw(self, field: str) -> bytes:
        offset, size = FIELDS[f"{self.kind}.{field}"]
        return self.data[offset:offset + size]

    def __getitem__(self, field: str) -> int:
        return int.from_bytes(self.raw(field), "little")

    def word(self, field: str) -> str:
        """The name of an enum's value."""
        names = NAMES[f"{field}_names"]
        if self[field] >= len(names):
            raise gdb.GdbError(f"Weft's records are corrupted: a {field} is unknown")
        return names[self[field]]


def read_root() -> Record:
    try:
        address = int(gdb.parse_and_eval("&weft_root"))
    except gdb.error:
        raise gdb.GdbError("Weft is not loaded in this program") from None
    root = Record("root", address)
    if root["magic"] != CONSTANTS["magic"] or root["layout"] != CONSTANTS["layout"]:
        raise gdb.GdbError("this process has another version of Weft, or its records are corrupted")
    if root.word("status") != "active":
        why = safe_text(root.raw("why")) or root.word("status")
        raise gdb.GdbError(f"the threads are native, so `info threads` lists them ({why})")
    return root


def living_gs(root: Record) -> Iterator[Record]:
    def addresses() -> Iterator[int]:
        yield root["main_g"]
        for number, first in enumerate(range(0, root["g_count"], CONSTANTS["chunk"])):
            chunk = int.from_bytes(read(root["g_chunks"] + POINTER_SIZE * number, POINTER_SIZE), "little")
            for index in range(min(CONSTANTS["chunk"], root["g_count"] - first)):
                yield chunk + index * root["g_size"]

    return (g for g in (Record("g", address) for address in addresses()) if g.word("state"))


def find_gs(root: Record, words: list[str]) -> list[Record]:
    """The Gs with these ids, or all of them."""
    gs = {str(g["id"]): g for g in sorted(living_gs(root), key=lambda g: g["id"])}
    for word in words:
        if word not in gs:
            raise gdb.GdbError(f"there is no thread {word}; `weft threads` lists them")
    return [gs[word] for word in words or gs]


def describe(root: Record, g: Record) -> str:
    text = f'{g["id"]} "{safe_text(g.raw("name"))}" {g.word("state")}'
    if g.word("state") == "in-kernel" and g["call"] < CONSTANTS["calls"]:
        name = safe_text(read(root["calls"] + g["call"] * root["call_size"], CONSTANTS["call_name"]))
        return f"{text} in {name or 'syscall ' + str(g['call'])}"
    if g.word("state") != "parked":
        return text
    text += f" in {g.word('reason')}"
    if g.word("reason") in DESCRIPTOR_REASONS and g["awaited"] < 2**31:
        return f"{text} on fd {g['awaited']}"
    return f"{text} on {g['awaited']:#x}" if g.word("reason") in ("futex", "condvar") else text


def outside_stub(pc: int) -> int:
    """For a pc in one of Weft's stubs, the system call that the stub stands for, which has the same frame."""
    if gdb.solib_name(pc):
        return pc
    start = pc - LEA_LENGTH
    try:
        code = read(start, STUB_REACH)
    except gdb.GdbError:
        return pc
    jump = code.find(STUB_JUMP, LEA_LENGTH)
    if jump < 0:
        return pc
    displacement = int.from_bytes(code[jump - DISPLACEMENT_LENGTH:jump], "little", signed=True)
    return start + jump + displacement - SYSCALL_LENGTH


class FrameId:
    def __init__(self, pc: Any) -> None:
        self.pc = pc
        self.sp = gdb.Value(0).cast(pc.type)  # inner to every stack


class Detour:
    """Both the unwinder and the frame filter. They are enabled only while one G is being looked at."""

    def __init__(self) -> None:
        self.name = "weft"
        self.priority = 1000
        self.enabled = False
        self.hidden = 0
        self.registers: dict[str, int] = {}

    def __call__(self, pending: Any) -> Optional[Any]:
        pc = pending.read_register("rip")
        if pending.level() != self.hidden - 1:
            return None
        info = pending.create_unwind_info(FrameId(pc))
        for name, value in self.registers.items():
            register = pending.read_register(name).type
            info.add_saved_register(name, gdb.Value(value.to_bytes(POINTER_SIZE, "little"), register))
        return info

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        return itertools.dropwhile(lambda frame: frame.inferior_frame().level() < self.hidden, frames)

    @contextmanager
    def to(self, registers: dict[str, int]) -> Iterator[None]:
        frame = gdb.newest_frame()
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older()
        self.hidden = frame.level() + 1
        self.registers = registers
        self.enabled = True
        try:
            gdb.invalidate_cached_frames()
            with gdb.with_parameter("backtrace past-main", True):  # the hidden frame may be main's
                gdb.execute(f"select-frame level {self.hidden}")
                yield
        finally:
            self.enabled = False
            gdb.invalidate_cached_frames()


DETOUR = Detour()


def switch_to_m(address: int) -> bool:
    for thread in gdb.selected_inferior().threads():
        if thread.ptid[1] < PID_LIMIT:  # the rest are Gs that libthread_db takes for kernel threads
            thread.switch()
            if int(gdb.newest_frame().read_register("gs_base")) == address:
                return True
    return False


def is_leaving_runtime(frame: Any) -> bool:
    """Only there does a frame of the library have no caller. The G's record still has its registers."""
    return "libweft.so" in (gdb.solib_name(frame.pc()) or "") and not frame.older()


def run_in(g: Record, command: str) -> None:
    selected, level = gdb.selected_thread(), gdb.selected_frame().level()
    try:
        registers = {name: g[f"regs.{name}"] for name in REGISTERS}
        if g["m"] and not Record("m", g["m"])["in_runtime"] and switch_to_m(g["m"]):
            frame = gdb.newest_frame()
            if outside_stub(frame.pc()) != frame.pc():
                registers = {name: int(frame.read_register(name)) % 2**64 for name in REGISTERS}
            elif not is_leaving_runtime(frame):
                frame.select()
                gdb.execute(command)
                return
        # gdb looks a caller up at the byte before its pc, but a G that is not in a call has an exact one.
        registers["rip"] = outside_stub(registers["rip"]) + (g.word("state") in ("running", "runnable"))
        with DETOUR.to(registers):
            gdb.execute(command)
    finally:
        selected.switch()
        gdb.execute(f"select-frame level {level}")


class Weft(gdb.Command):  # type: ignore[misc]
    """Look at the program's threads, which Weft runs on a few kernel threads."""

    def __init__(self) -> None:
        super().__init__("weft", gdb.COMMAND_STACK, prefix=True)


class Threads(gdb.Command):  # type: ignore[misc]
    """List the program's threads: id, name, state, and what each awaits.
Usage: weft threads [ID...]"""

    def __init__(self) -> None:
        super().__init__("weft threads", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        root = read_root()
        for g in find_gs(root, argument.split()):
            print(describe(root, g))


class Backtrace(gdb.Command):  # type: ignore[misc]
    """Print the backtraces of the given threads, or of all.
Usage: weft bt [ID...]"""

    def __init__(self) -> None:
        super().__init__("weft bt", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        root = read_root()
        for g in find_gs(root, argument.split()):
            print(f"\nThread {describe(root, g)}")
            run_in(g, "backtrace")


class Apply(gdb.Command):  # type: ignore[misc]
    """Run a command that reads a thread's stack.
Usage: weft apply ID COMMAND
Example: weft apply 4194305 backtrace -full"""

    def __init__(self) -> None:
        super().__init__("weft apply", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        words = argument.split(maxsplit=1)
        if len(words) < 2:
            raise gdb.GdbError("usage: weft apply ID COMMAND")
        run_in(find_gs(read_root(), words[:1])[0], words[1])


def register() -> None:
    owner = gdb.current_objfile() or gdb.current_progspace()
    owner.frame_unwinders.insert(0, DETOUR)
    owner.frame_filters[DETOUR.name] = DETOUR
    Weft()
    Threads()
    Backtrace()
    Apply()
    # System calls that Weft has not patched reach it as this signal.
    gdb.execute("handle SIGSYS nostop noprint pass", to_string=True)


register()
