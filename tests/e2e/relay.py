"""A TCP relay on loopback that makes a link distant, narrow or unreliable."""
import contextlib
import queue
import socket
import struct
import threading
import time

SMALL_BUFFER = 32 << 10


class Relay:
    """Adds DELAY seconds each way, and carries RATE bytes a second from the stub. Each of CUTS
    ends one connection once that many bytes have come from the stub. With SILENTLY, the stub is
    not told. The bytes that have come are counted in .received, and those sent kept in .requests.
    """

    def __init__(self, port, delay=0, rate=None, cuts=(), silently=False):
        self.target, self.delay, self.rate = port, delay, rate
        self.cuts, self.silently, self.severed = list(cuts), silently, set()
        self.received, self.requests, self.connections = 0, b"", []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.start(self.accept)

    @staticmethod
    def start(function, *arguments):
        def guarded():
            with contextlib.suppress(OSError):
                function(*arguments)
        threading.Thread(target=guarded, daemon=True).start()

    def accept(self):
        while True:
            client, stub = self.listener.accept()[0], socket.socket()
            if self.rate:
                stub.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_BUFFER)
            if self.cuts:
                # A reset discards what is still queued, although it has been counted.
                client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SMALL_BUFFER // 4)
            self.connections.append((client, stub))
            stub.connect(("127.0.0.1", self.target))
            for source, sink in ((client, stub), (stub, client)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                in_flight = queue.SimpleQueue()
                self.start(self.take, source, in_flight, source is stub)
                self.start(self.deliver, in_flight, sink, source)

    def take(self, source, in_flight, from_stub):
        left = self.cuts.pop(0) if from_stub and self.cuts else 1 << 62
        free_at = 0
        with contextlib.suppress(OSError):
            while left and (data := source.recv(min(left, 1 << 18))):
                left -= len(data)
                if from_stub:
                    self.received += len(data)
                else:
                    self.requests += data
                if from_stub and self.rate:
                    free_at = max(free_at, time.monotonic() - 0.005) + len(data) / self.rate
                    time.sleep(max(free_at - time.monotonic(), 0))
                in_flight.put((time.monotonic() + self.delay, data))
        in_flight.put((time.monotonic() + self.delay, b"" if left else None))

    def deliver(self, in_flight, sink, source):
        while True:
            due, data = in_flight.get()
            time.sleep(max(due - time.monotonic(), 0))
            if not data:
                break
            sink.sendall(data)
        if data is None:
            self.severed.add(sink)
            self.reset(sink)
        elif not (self.silently and source in self.severed):
            sink.shutdown(socket.SHUT_WR)

    @staticmethod
    def reset(connection):
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.shutdown(socket.SHUT_RDWR)
        connection.close()

    def cut(self):
        for pair in self.connections[:]:
            for connection in reversed(pair):
                self.reset(connection)

    def close(self):
        self.reset(self.listener)
        self.cut()
