"""A bare client of the remote protocol, for what no debugger would send."""
import json
import re
import socket


def escape(data):
    return re.sub(rb"[#$}*]", lambda match: bytes([0x7d, match[0][0] ^ 0x20]), data)


def unescape(data):
    return re.sub(rb"}(.)", lambda match: bytes([match[1][0] ^ 0x20]), data, flags=re.S)


def frame(payload):
    return b"$%s#%02x" % (payload, sum(payload) & 0xff)


class Refused(Exception):
    pass


class Remote:
    def __init__(self, connection, lldb=False, features="multiprocess+;swbreak+;hwbreak+",
                 handshake=True):
        self.connection, self.pending = connection, bytearray()
        connection.settimeout(300)
        if not handshake:
            return
        assert self.ask("QStartNoAckMode") == "OK"
        self.features = self.ask(f"qSupported:{features};xmlRegisters=i386").split(";")
        for packet in ("QEnableErrorStrings", "QThreadSuffixSupported") if lldb else ():
            assert self.ask(packet) == "OK"

    @classmethod
    def connect(cls, port, **options):
        connection = socket.create_connection(("127.0.0.1", port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(connection, **options)

    def close(self):
        self.connection.close()

    def send(self, payload):
        self.connection.sendall(frame(payload.encode() if isinstance(payload, str) else payload))

    def receive_bytes(self):
        """The next payload, still escaped. A notification keeps its leading %."""
        searched = 0
        while (end := self.pending.find(b"#", searched)) < 0 or len(self.pending) < end + 3:
            searched = len(self.pending) if end < 0 else end
            data = self.connection.recv(1 << 20)
            assert data, "the stub closed the connection"
            self.pending += data
        packet = bytes(self.pending[:end]).lstrip(b"+")
        assert int(self.pending[end + 1:end + 3], 16) == sum(packet[1:]) & 0xff
        del self.pending[:end + 3]
        return packet.removeprefix(b"$")

    def receive(self):
        return self.receive_bytes().decode("latin-1")

    def ask(self, payload):
        self.send(payload)
        return self.receive()

    def ask_bytes(self, payload):
        """The unescaped reply. An error raises Refused with its text."""
        self.send(payload)
        reply = self.receive_bytes()
        if error := re.fullmatch(rb"E[0-9a-f]{2}(?:;([0-9a-f]*))?", reply):
            raise Refused(bytes.fromhex((error[1] or b"").decode()).decode())
        return unescape(reply)

    def trace(self, name, **members):
        """One of LLDB's trace packets."""
        request = json.dumps({"type": "intel-pt", **members}).encode()
        return self.ask_bytes(b"jLLDBTrace%s:%s" % (name.encode(), escape(request)))

    def state(self):
        return json.loads(self.trace("GetState"))

    def run_to(self, address):
        assert self.ask(f"Z0,{address:x},1") == "OK"
        reply = self.ask("vCont;c")
        assert self.ask(f"z0,{address:x},1") == "OK", reply
        return reply

    def register(self, number):
        return int.from_bytes(bytes.fromhex(self.ask(f"p{number:x}")), "little")

    def threads(self):
        ids, reply = [], self.ask("qfThreadInfo")
        while reply.startswith("m"):
            ids += [int(text.split(".")[-1], 16) for text in reply[1:].split(",")]
            reply = self.ask("qsThreadInfo")
        return ids
