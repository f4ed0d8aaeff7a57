"""The soak's clients: many connections on one event loop, with every echoed byte checked."""
import random
import select
import socket
import struct
import time
from collections import Counter
from dataclasses import dataclass

HANG_SECONDS = 60
SOURCE_ADDRESSES = 8  # connect slows down sharply once half of one address's ports are in use
IP_BIND_ADDRESS_NO_PORT = 24
RECEIVE_BUFFER = 65536
FLOOD = 1 << 20  # more than the buffers on the way back hold, so the server's write blocks
STYLES = (b"r", b"t", b"p", b"s")
FORKING_STYLE = b"f"


class Failure(Exception):
    """The server did something wrong."""


@dataclass(eq=False)
class Client:
    sock: socket.socket
    style: bytes
    unsent: bytes = b""
    expected: bytes = b""
    deaf_until: float = 0  # a slow reader reads nothing before this
    resets: bool = False  # and then this one resets instead of reading
    closing: bool = False
    progressed: float = 0


class Clients:
    """Each client is idle or busy. An action makes an idle one busy, until the server has answered."""

    def __init__(self, port: int, seed: int) -> None:
        self.port = port
        self.random = random.Random(seed)
        self.text = self.random.randbytes(2 * FLOOD).replace(b"\0", b"0")
        self.poller = select.epoll()
        self.idle: list[Client] = []
        self.busy: dict[int, Client] = {}
        self.deaf: list[Client] = []
        self.counts: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self.idle) + len(self.busy)

    def take_idle(self) -> Client:
        index = self.random.randrange(len(self.idle))
        self.idle[index], self.idle[-1] = self.idle[-1], self.idle[index]
        return self.idle.pop()

    def begin(self, client: Client, size: int, prefix: bytes = b"") -> None:
        start = self.random.randrange(FLOOD)
        client.expected = self.text[start:start + size] + b"\n"
        client.unsent = prefix + client.expected
        client.progressed = max(time.monotonic(), client.deaf_until)
        self.busy[client.sock.fileno()] = client
        self.poller.register(client.sock, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)

    def connect(self, forking: bool = False) -> None:
        sock = socket.socket()
        sock.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
        sock.bind((f"127.0.0.{1 + self.random.randrange(SOURCE_ADDRESSES)}", 0))
        sock.settimeout(HANG_SECONDS)
        sock.connect(("127.0.0.1", self.port))
        sock.setblocking(False)
        style = FORKING_STYLE if forking else self.random.choice(STYLES)
        self.begin(Client(sock, style), self.random.randrange(200), prefix=style)
        self.counts["connections"] += 1
        self.counts["forks"] += forking

    def request(self) -> None:
        self.begin(self.take_idle(), self.random.randrange(1 << self.random.randrange(4, 14)))

    def close(self) -> None:
        """Ask once more, shut down, and expect the answer and then the end of the stream."""
        client = self.take_idle()
        client.closing = True
        self.begin(client, self.random.randrange(200))
        self.counts["closes"] += 1

    def reset(self) -> None:
        client = self.take_idle()
        if self.random.random() < 0.5:
            client.sock.send(b"abandoned\n")
        self.abort(client)

    def abort(self, client: Client) -> None:
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.drop(client)
        self.counts["resets"] += 1

    def drop(self, client: Client) -> None:
        self.busy.pop(client.sock.fileno(), None)
        client.sock.close()

    def read_slowly(self) -> None:
        client = self.take_idle()
        client.deaf_until = time.monotonic() + self.random.uniform(0.2, 2)
        client.resets = self.random.random() < 0.3
        self.deaf.append(client)
        self.begin(client, FLOOD)
        self.counts["slow reads"] += 1

    def send(self, client: Client) -> None:
        while client.unsent:
            try:
                client.unsent = client.unsent[client.sock.send(client.unsent):]
            except BlockingIOError:
                return
            if client.closing and not client.unsent:
                client.sock.shutdown(socket.SHUT_WR)

    def receive(self, client: Client) -> None:
        while client.expected or client.closing:
            try:
                got = client.sock.recv(RECEIVE_BUFFER)
            except BlockingIOError:
                return
            if not got and not client.expected:
                self.drop(client)
                return
            if not got or not client.expected.startswith(got):
                raise Failure(f"{describe(client)} got {got[:32]!r}, not {client.expected[:32]!r}")
            client.expected = client.expected[len(got):]
            client.progressed = time.monotonic()
            self.counts["bytes checked"] += len(got)
        self.poller.unregister(client.sock)
        self.idle.append(self.busy.pop(client.sock.fileno()))
        self.counts["requests"] += 1

    def advance(self, timeout: float) -> None:
        for fd, _ in self.poller.poll(timeout):
            client = self.busy[fd]
            self.send(client)
            if not client.deaf_until:
                self.receive(client)
        now = time.monotonic()
        for client in [client for client in self.deaf if client.deaf_until <= now]:
            self.deaf.remove(client)
            client.deaf_until = 0
            (self.abort if client.resets else self.receive)(client)
        for client in self.busy.values():
            if now - client.progressed > HANG_SECONDS:
                raise Failure(f"{describe(client)} has had no answer for {HANG_SECONDS} s")


def describe(client: Client) -> str:
    return f"the connection from {client.sock.getsockname()} (style {client.style.decode()})"
