"""Clients come and go, the stub ends, and the process is never harmed."""
import json
import os
import select
import signal
import socket

from harness import PATIENCE, PTSTUB, Case, address_of, process_state, program, read_line, run


class Attached(Case):
    def setUp(self):
        super().setUp()
        self.process = self.server()
        self.visit, self.counter = (address_of(program("debuggee.c"), name)
                                    for name in ("visit", "counter"))

    def set_traps(self, remote):
        for packet in (f"Z0,{self.visit:x},1", f"Z2,{self.counter:x},4", "QCatchSyscalls:1;0",
                       "Qbtrace:pt"):
            self.assertEqual(remote.ask(packet), "OK")

    def assertUnharmed(self, answer="1 0\n"):
        self.assertEqual(self.ask(self.process), answer)
        self.assertEqual({tracer for _, tracer in process_state(self.process.pid)}, {0})

    def test_the_stub_is_told_to_end(self):
        for turn, ending in enumerate((signal.SIGTERM, signal.SIGINT, signal.SIGHUP), 1):
            stub = self.stub("--attach", ":0", self.process.pid,
                             preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL))
            remote = self.connect(stub)
            self.set_traps(remote)
            remote.send("vCont;c")
            stub.send_signal(ending)
            self.assertEqual(stub.wait(PATIENCE), 0)
            self.assertUnharmed(f"{turn} 0\n")

    def test_a_client_vanishes_and_another_comes(self):
        stub = self.stub("--attach", ":0", self.process.pid)
        remote = self.connect(stub)
        self.set_traps(remote)
        remote.send("vCont;c")
        remote.close()
        remote = self.connect(stub)
        self.assertRegex(remote.ask("?"), "^T05")
        self.assertEqual({state for state, _ in process_state(self.process.pid)}, {"t"})
        self.assertIn("<pt size", remote.ask("qXfer:btrace-conf:read::0,100"))
        remote.send("vCont;c")
        self.assertEqual(self.ask(self.process), "1 0\n")
        remote.connection.sendall(b"\x03")
        self.assertRegex(remote.receive(), "^T02")
        self.assertEqual(remote.ask("D"), "OK")
        self.assertUnharmed("2 0\n")

    def test_a_reported_signal_is_delivered_on_leaving(self):
        stub = self.stub("--once", "--attach", ":0", self.process.pid)
        remote = self.connect(stub)
        remote.send("vCont;c")
        self.assertEqual(self.ask(self.process), "1 0\n")
        os.kill(self.process.pid, signal.SIGUSR1)
        self.assertRegex(remote.receive(), "^T1e")
        remote.close()
        stub.wait(PATIENCE)
        self.assertUnharmed("2 10\n")

    def test_a_second_debugger_is_refused(self):
        stub = self.stub("--attach", ":0", self.process.pid)
        self.assertRegex(self.connect(stub).ask("?"), "^T05")
        self.assertRaisesRegex(Exception, "another debugger",
                               self.connect(stub, lldb=True).ask_bytes, "?")

    def test_a_process_that_is_traced_already(self):
        stub = self.stub("--attach", ":0", self.process.pid)
        self.assertOneLineError(run(PTSTUB, "--attach", ":0", self.process.pid), 1,
                                f"already traced by process {stub.pid}")


class Busy(Case):
    def test_attach_trace_and_detach_many_times(self):
        executable = program("debuggee.c")
        process = self.spawn(executable, "spin")
        self.assertEqual(read_line(process.stdout), "ready\n")
        remote = self.connect(self.stub("--multi", ":0"))
        for _ in range(100):
            self.assertRegex(remote.ask(f"vAttach;{process.pid:x}"), "^T05")
            self.assertEqual(remote.ask("Qbtrace:pt"), "OK")
            remote.send("vCont;c")
            remote.connection.sendall(b"\x03")
            self.assertRegex(remote.receive(), "^T02")
            self.assertEqual(remote.ask(f"D;{process.pid:x}"), "OK")
        remote.ask(f"vAttach;{process.pid:x}")
        self.assertEqual(remote.ask(f"M{address_of(executable, 'handled'):x},1:01"), "OK")
        remote.ask("D")
        self.assertEqual(process.wait(PATIENCE), 4)


class Launched(Case):
    def test_it_dies_with_the_stub(self):
        for ending in (signal.SIGTERM, signal.SIGKILL):
            stub = self.stub(":0", program("debuggee.c"), "spin")
            with open(os.pidfd_open(stub.inferior)) as inferior:
                stub.send_signal(ending)
                self.assertTrue(select.select([inferior], [], [], PATIENCE)[0])

    def test_it_inherits_nothing_of_ours(self):
        stub = self.stub(f"--debug-file={self.folder}/log", ":0", program("debuggee.c"), "spin")
        self.assertEqual(sorted(os.listdir(f"/proc/{stub.inferior}/fd")), ["0", "1", "2"])

    def test_debug_logs_the_packets(self):
        stub = self.stub("--once", "--debug", ":0", program("flow.c"), "calls")
        self.connect(stub).close()
        self.assertInOrder(stub.stderr.read().decode(), "<- qSupported", "-> PacketSize=20000;")


class Refusals(Case):
    def test_one_line_each(self):
        executable = program("flow.c")
        with socket.create_server(("127.0.0.1", 0)) as taken:
            for arguments, pattern in (
                    ([":0", "/nonexistent"], "cannot run /nonexistent: No such file"),
                    ([f":{taken.getsockname()[1]}", executable], "Address already in use.$"),
                    (["--tls=nowhere", ":0", executable], "cannot read .* nowhere/ca.pem"),
                    (["--tls-ca=x", ":0", executable], "all of --tls-ca, --tls-cert and"),
                    (["--tls=x", "-", executable], "TLS needs an address"),
                    (["--tls=x", "--insecure", ":0", executable], "do not go with TLS"),
                    (["--allow-user=no one", ":0", executable], "there is no user 'no one'"),
                    (["--attach", ":0", "4194303"], "No such process"),
                    ([":0", program("narrow.S", "-m32", "-nostdlib", "-static")], "32-bit"),
                    (["--engine=magic", ":0", executable], "choose from auto, hardware"),
                    (["--record", "--buffer=1", ":0", executable], "choose 4K to 1G"),
                    (["--wrapper", "env", ":0"], "ended by --"),
                    ([executable], "is not an address"), ([":0"], "name a program"),
                    (["--nonsense"], "unknown option")):
                with self.subTest(arguments):
                    self.assertOneLineError(run(PTSTUB, *arguments), 1, pattern)

    def test_check(self):
        engines = {each["name"]: each
                   for each in json.loads(run(PTSTUB, "--check", "--json").stdout)["engines"]}
        self.assertTrue(engines["step"]["works"])
        if not os.path.exists("/sys/bus/event_source/devices/intel_pt"):
            self.assertIn("no Intel PT", engines["hardware"]["reason"])
            self.assertEqual(run(PTSTUB, "--check", "--engine=hardware").returncode, 1)
        self.assertRegex(run(PTSTUB, "--check").stdout, r"(?m)^step +works$")
