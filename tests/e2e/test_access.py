"""Who can reach a stub. Whatever listens beyond loopback does so in a network of its own."""
import os
import signal
import socket
import sys
import unittest

from harness import (ENGINE, ENVIRONMENT, PATIENCE, PTSCOPE, PTSTUB, Case, checked, program,
                     read_line, run, tool)
from protocol import frame

STRANGER = 54321
ASK = """
import os, socket, sys
user, host, port, packet = sys.argv[1:]
os.setuid(int(user))
with socket.socket(socket.AF_INET if int(port) else socket.AF_UNIX) as connection:
    connection.connect((host, int(port)) if int(port) else host)
    connection.sendall(packet.encode())
    print(connection.recv(4096))
"""


class Openings(Case):
    def test_only_the_protocol_is_parsed_and_once_is_not_used_up(self):
        stub = self.stub("--once", ":0", program("debuggee.c"), "spin")
        for opening, cause in ((b"POST / HTTP/1.1\r\n\r\n$k#6b", "an HTTP request"),
                               (b"$k#6b / HTTP/1.1\r\n\r\n", "an HTTP request"),
                               (b"$k#6b" * 100, "an HTTP request"),
                               (b"SSH-2.0-x\r\n$k#6b", "does not speak the GDB remote protocol")):
            with socket.create_connection(("127.0.0.1", stub.port), PATIENCE) as connection:
                connection.sendall(opening)
                self.assertEqual(connection.recv(1), b"")
            self.assertRegex(read_line(stub.stderr), f"refused host 127.0.0.1, port .*{cause}")
        self.assertRegex(self.connect(stub).ask("?"), "^T05")
        self.assertRegex(read_line(stub.stderr), "Remote debugging from host 127.0.0.1")

    def test_idle_clients_give_way(self):
        stub = self.stub(":0", program("debuggee.c"), "spin")
        debugger = self.connect(stub)
        self.assertRegex(debugger.ask("?"), "^T05")
        idle = [self.connect(stub) for _ in range(16)]
        self.assertEqual(idle[0].connection.recv(1), b"")
        self.assertEqual((idle[-1].ask("qEcho:"), debugger.ask("qC")[:2]), ("qEcho:", "QC"))


@unittest.skipIf(os.geteuid(), "only root can connect as another user")
class Users(Case):
    def ask_as(self, user, host, port=0):
        return checked(sys.executable, "-c", ASK, user, host, port, frame(b"qEcho:served").decode())

    def test_another_user_is_refused(self):
        self.folder.chmod(0o711)
        path = self.folder / "socket"
        for options, variables, served in (([], {}, False), (["--insecure"], {}, False),
                                           ([f"--allow-user={STRANGER}"], {}, True),
                                           (["--allow-user", "nobody"], {}, False),
                                           ([], {"SUDO_UID": str(STRANGER)}, True)):
            with self.subTest(options=options, variables=variables):
                stub = self.stub(*options, "--multi", ":0", env={**ENVIRONMENT, **variables})
                self.assertIn("qEcho:served" if served else "belongs to another user",
                              self.ask_as(STRANGER, "127.0.0.1", stub.port))
                self.assertIn(f"(uid {STRANGER})", read_line(stub.stderr))
        self.stub(f"--allow-user={STRANGER}", "--multi", f"unix:{path}")
        self.assertIn("qEcho:served", self.ask_as(STRANGER, path))
        self.assertIn("belongs to another user", self.ask_as(STRANGER + 1, path))

    def test_a_closed_socket_does_not_pass_for_roots(self):
        stub = self.stub(":0", program("debuggee.c"), "spin")
        stub.send_signal(signal.SIGSTOP)
        checked(sys.executable, "-c", "import os, socket, sys; os.setuid(int(sys.argv[1])); "
                "socket.create_connection((b'127.0.0.1', sys.argv[2].encode())).send(b'$k#6b')",
                STRANGER, stub.port)
        stub.send_signal(signal.SIGCONT)
        self.assertIn("its user cannot be told", read_line(stub.stderr))
        self.assertRegex(self.connect(stub).ask("?"), "^T05")

    def test_the_tunnel_refuses_them_too(self):
        tunnel = self.spawn(PTSCOPE, "tunnel", f":{self.stub('--multi', ':0').port}", ":0")
        port = int(read_line(tunnel.stdout).rpartition(":")[2])
        self.assertIn("belongs to another user", self.ask_as(STRANGER, "127.0.0.1", port))
        self.assertIn("qEcho:served", self.ask_as(0, "127.0.0.1", port))


class Networks(Case):
    """The stub's machine is 192.0.2.1, and the client's 192.0.2.2."""

    def setUp(self):
        super().setUp()
        as_root = ["--map-root-user"] if os.geteuid() else []
        if run(tool("unshare"), "--net", *as_root, "true").returncode:
            self.skipTest("this machine does not let us make network namespaces")
        self.target = self.machine("unshare", "--net", *as_root)
        self.host = self.machine(*self.target, "unshare", "--net")
        ip = tool("ip", "/usr/sbin/ip", "/sbin/ip")
        made = run(*self.target, ip, "link", "add", "name", "wire", "type", "veth", "peer", "name",
                   "wire", "netns", self.host[2])
        if "Unknown device type" in made.stderr or "not supported" in made.stderr:
            self.skipTest("this kernel has no veth devices")
        for number, machine in enumerate((self.target, self.host), 1):
            checked(*machine, ip, "-batch", "-", input=f"address add 192.0.2.{number}/24 dev wire\n"
                    "link set wire up\nlink set lo up\n")

    def machine(self, *command):
        """The words that run a command in a new network."""
        holder = self.spawn(*command, "sh", "-c", "echo; exec cat")
        self.assertEqual(read_line(holder.stdout), "\n")
        return ["nsenter", "--target", holder.pid, "--net",
                *(["--user", "--preserve-credentials"] if os.geteuid() else [])]

    def start(self, *arguments):
        stub = self.spawn(*self.target, PTSTUB, f"--engine={ENGINE}", "--record", *arguments,
                          program("debuggee.c"), "server")
        self.assertEqual(read_line(stub.stdout), "ready\n")
        return stub

    def pull(self, *arguments):
        return run(*self.host, PTSCOPE, "pull", *arguments, cwd=self.folder)

    def test_a_pull_over_tls(self):
        self.ptscope("certs", "c", "192.0.2.1")
        stub = self.start("--tls=c/server", ":1234")
        result = self.pull("--tls=c/client", "-o", "bundle", "192.0.2.1:1234")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("main", self.ptscope("dump", "bundle").stdout)
        self.assertInOrder("".join(read_line(stub.stderr) for _ in range(3)), "Listening on",
                           "Remote debugging from host 192.0.2.2")

    def test_without_tls_it_takes_insecure_and_an_address(self):
        for address in ("0.0.0.0:1", "192.0.2.1:1", "[::]:1"):
            self.assertOneLineError(run(*self.target, PTSTUB, "--multi", address), 1,
                                    "will not listen on .*--tls=DIR.*--insecure")
        self.assertOneLineError(run(*self.target, PTSCOPE, "tunnel", ":1", "0.0.0.0:2"), 1,
                                "will not listen on 0.0.0.0")
        self.start(":1234")
        self.start("--insecure", ":1235")
        self.start("--insecure", "0.0.0.0:1236")
        for port in (1234, 1235):
            self.assertOneLineError(self.pull(f"192.0.2.1:{port}"), 1, "Connection refused")
        self.assertEqual(self.pull("192.0.2.1:1236").returncode, 0)
