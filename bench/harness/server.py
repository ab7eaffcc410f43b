"""An HTTP mock on bare sockets: quick enough not to be what is measured, with exact delays."""

import heapq
import itertools
import json
import math
import os
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Request:
    arrived: float
    connection: int  # counted from 0, in the order of acceptance
    method: str
    target: str
    headers: dict[str, str]  # with names in lower case
    body: str

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


Handler = Callable[[Request], bytes]
# The moment at which a request is answered.
Pace = Callable[[Request], float]


def reply(body: str, status: str = "200 OK", headers: str = "Content-Type: text/plain\r\n") -> bytes:
    data = body.encode()
    return f"HTTP/1.1 {status}\r\n{headers}Content-Length: {len(data)}\r\n\r\n".encode() + data


def json_reply(document: object, status: str = "200 OK", headers: str = "") -> bytes:
    return reply(json.dumps(document), status, f"{headers}Content-Type: application/json\r\n")


NOT_FOUND = reply("", "404 Not Found")
UNAUTHORIZED = reply("", "401 Unauthorized")


def after(delay: float) -> Pace:
    return lambda request: request.arrived + delay


def at_once(request: Request) -> float:
    return request.arrived


def first_connection_hangs(request: Request) -> float:
    return math.inf if request.connection == 0 else request.arrived


def queued(per_second: float) -> Pace:
    """One reply after another. A request takes its turn even if its sender has gone."""
    last = 0.0

    def pace(request: Request) -> float:
        nonlocal last
        last = max(last, request.arrived) + 1 / per_second
        return last

    return pace


@dataclass
class _Connection:
    socket: socket.socket
    number: int
    unread: str = ""


class Server:
    """Binds in the caller's namespace, and refuses connections until `start`."""

    def __init__(self, handler: Handler, port: int = 80, pace: Pace = at_once, address: str = "") -> None:
        self.handler = handler
        self.pace = pace
        self.requests: list[Request] = []
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._listener.bind((address, port))
        self._poll = select.epoll()
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._connections: dict[int, _Connection] = {}
        self._accepted = itertools.count()
        self._due: list[tuple[float, int, socket.socket, bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread.is_alive():
            os.eventfd_write(self._stop, 1)
            self._thread.join()
        self._listener.close()
        for connection in self._connections.values():
            connection.socket.close()
        self._poll.close()
        os.close(self._stop)

    def start(self) -> Self:
        self._listener.listen(4096)
        self._poll.register(self._listener, select.EPOLLIN)
        self._poll.register(self._stop, select.EPOLLIN)
        self._thread.start()
        return self

    def cpu_seconds(self) -> float:
        return time.clock_gettime(time.pthread_getcpuclockid(self._thread.ident or 0))

    def _serve(self) -> None:
        while True:
            for descriptor, _ in self._poll.poll(self._time_to_wait()):
                if descriptor == self._stop:
                    return
                if descriptor == self._listener.fileno():
                    self._accept()
                else:
                    self._read(self._connections[descriptor])
            while self._due and self._due[0][0] <= time.monotonic():
                _, _, client, data = heapq.heappop(self._due)
                with suppress(OSError):
                    client.sendall(data)

    def _time_to_wait(self) -> float:
        if not self._due:
            return -1
        # epoll rounds up to milliseconds, so the last one is spent polling.
        return min(1.0, max(0.0, self._due[0][0] - time.monotonic() - 0.0012))

    def _accept(self) -> None:
        client, _ = self._listener.accept()
        self._connections[client.fileno()] = _Connection(client, next(self._accepted))
        self._poll.register(client, select.EPOLLIN)

    def _read(self, connection: _Connection) -> None:
        data = b""
        with suppress(OSError):
            data = connection.socket.recv(65536)
        if not data:
            self._poll.unregister(connection.socket)
            del self._connections[connection.socket.fileno()]
            connection.socket.close()
            return
        connection.unread += data.decode("latin-1")
        if request := _take_request(connection):
            self.requests.append(request)
            heapq.heappush(
                self._due, (self.pace(request), len(self.requests), connection.socket, self.handler(request))
            )


def _take_request(connection: _Connection) -> Request | None:
    head, blank_line, rest = connection.unread.partition("\r\n\r\n")
    if not blank_line:
        return None
    first, *lines = head.split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    length = int(headers.get("content-length", 0))
    if len(rest) < length:
        return None
    connection.unread = rest[length:]
    method, target, _ = first.split(" ")
    return Request(time.monotonic(), connection.number, method, target, headers, rest[:length])
