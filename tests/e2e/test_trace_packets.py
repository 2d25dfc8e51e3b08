"""The rules of LLDB's trace packets, and bad input on the wire."""
import json
import random
import re
import zlib

from harness import Case, address_of, program
from protocol import Refused, escape, frame, unescape

PSB = b"\x02\x82" * 8


class WithThreads(Case):
    def setUp(self):
        super().setUp()
        self.executable = program("threads.c")
        self.remote = self.connect(self.stub(":0", self.executable), lldb=True)
        self.advance("begin")
        self.main = self.remote.threads()[0]

    def advance(self, function):
        return self.remote.run_to(address_of(self.executable, function))

    def start(self, tids=None, **options):
        return self.remote.trace("Start", **{"tids": tids, "iptTraceSize": 4096, **options})

    def traced(self):
        return [thread["tid"] for thread in self.remote.state()["tracedThreads"]]

    def assertRefused(self, text, function, *arguments, **options):
        with self.assertRaises(Refused) as caught:
            function(*arguments, **options)
        self.assertEqual(str(caught.exception), text)

    def test_with_nothing_traced(self):
        self.assertEqual(json.loads(self.remote.ask_bytes("jLLDBTraceSupported"))["name"],
                         "intel-pt")
        info = self.remote.trace("GetBinaryData", kind="procfsCpuInfo")
        self.assertRegex(info, rb"^vendor_id\t: GenuineIntel\ncpu family\t: 6\n")
        self.assertEqual(self.remote.state(), {
            "tracedThreads": [], "usingCgroupFiltering": False,
            "processBinaryData": [{"kind": "procfsCpuInfo", "size": len(info)}]})
        self.assertEqual(self.remote.trace("Stop", tids=None), b"OK")
        self.assertEqual(self.start([]), b"OK")
        self.assertEqual(self.traced(), [])

    def test_bad_options(self):
        for size in (0, 2048, 5000):
            self.assertRefused("The intel pt trace size must be a power of 2 greater than or "
                               f"equal to 4096 (2^12) bytes. It was {size}.",
                               self.start, iptTraceSize=size)
        self.assertRaisesRegex(Refused, "at most", self.start, iptTraceSize=1 << 63)
        self.assertRaisesRegex(Refused, "psb_period", self.start, psbPeriod=99)
        self.assertRefused("Unsupported tracing type 'foo'", self.start, type="foo")
        self.assertRefused("The process can't be traced because the process trace size limit has "
                           "been reached. Consider retracing with a higher limit.",
                           self.start, perCpuTracing=True, processBufferSizeLimit=4095)
        self.assertEqual(self.traced(), [])

    def test_thread_and_process_traces_together(self):
        main, stop = self.main, lambda tids: self.remote.trace("Stop", tids=tids)
        self.assertRefused(f"Thread {main} not currently traced", stop, [main])
        self.assertRaises(Refused, self.start, [1, main])
        self.assertRefused(f"Thread {main} already traced", self.start, [main])
        self.assertRefused("Threads currently traced. Stop tracing them first.",
                           self.start, perCpuTracing=True)
        self.start(processBufferSizeLimit=3 * 4096)
        self.assertRefused("Process currently traced. Stop process tracing first", self.start)
        self.assertIn("reason:breakpoint", self.advance("end"))
        self.assertEqual(self.traced(), self.remote.threads())
        worker = self.traced()[1]
        self.assertRefused(f"Thread with tid {worker} is currently traced. Stop tracing it first.",
                           self.start, [worker])
        stop([worker])
        self.assertNotIn(worker, self.traced())
        stop(None)
        self.assertEqual(self.traced(), [])
        self.assertRaisesRegex(Refused, "^Can't fetch data kind iptTrace for cpu_id",
                               self.remote.trace, "GetBinaryData", kind="iptTrace", tid=main)

    def test_a_thread_trace_leaves_new_threads_alone(self):
        self.start([self.main])
        self.advance("end")
        self.assertEqual(self.traced(), [self.main])

    def test_a_failed_process_start_starts_nothing(self):
        self.advance("end")
        self.assertRaisesRegex(Refused, r"^Thread \d+ can't be traced", self.start,
                               processBufferSizeLimit=2 * 4096)
        self.assertEqual(self.traced(), [])

    def test_the_limit_stops_the_process(self):
        self.start(processBufferSizeLimit=3 * 4096)
        reply = self.advance("end")
        late = self.remote.threads()[-1]
        self.assertRegex(reply, rf"^T00.*thread:p\w+\.{late:x};.*reason:processor trace;")
        self.assertEqual(bytes.fromhex(re.search(r"description:(\w+)", reply)[1]).decode(),
                         f"Thread {late} can't be traced as the process trace size limit has been "
                         "reached. Consider retracing with a higher limit.")
        self.assertIn("reason:breakpoint", self.advance("end"))
        self.assertEqual(self.traced(), self.remote.threads()[:3])

    def test_data_is_never_empty_and_has_the_announced_size(self):
        self.start()
        for function in (None, "end", "_exit"):
            if function:
                self.advance(function)
            state = self.remote.state()
            self.assertNotIn("tscPerfZeroConversion", state)
            self.assertEqual([each["tid"] for each in state["tracedThreads"]],
                             self.remote.threads())
            for thread in state["tracedThreads"]:
                reads = [self.remote.trace("GetBinaryData", kind="iptTrace", tid=thread["tid"])
                         for _ in range(2)]
                self.assertEqual(reads[0], reads[1])
                self.assertTrue(0 < len(reads[0]) == thread["binaryData"][0]["size"] <= 4096)

    def test_per_cpu_state(self):
        self.start(perCpuTracing=True, processBufferSizeLimit=1 << 30)
        self.advance("end")
        state = self.remote.state()
        self.assertEqual([each["binaryData"] for each in state["tracedThreads"]], [[]] * 4)
        self.assertGreater(state["tscPerfZeroConversion"]["timeMult"], 0)
        for cpu in state["cpus"]:
            for data in cpu["binaryData"]:
                self.assertEqual(data["size"], len(self.remote.trace(
                    "GetBinaryData", kind=data["kind"], cpuId=cpu["id"])))
        self.assertRefused("Can't stop tracing an individual thread when per-cpu process tracing "
                           "is enabled.", self.remote.trace, "Stop", tids=[self.main])
        self.assertRefused("Core 9999 is not being traced",
                           self.remote.trace, "GetBinaryData", kind="iptTrace", cpuId=9999)

    def test_compression(self):
        address = address_of(self.executable, "stops")
        plain = self.remote.ask(f"m{address:x},400")
        self.assertEqual(self.remote.ask("QEnableCompression:type:zlib-deflate;"), "OK")
        self.assertEqual(self.remote.ask("qEcho:1"), "NqEcho:1")
        self.remote.send(f"m{address:x},400")
        size, _, deflated = self.remote.receive_bytes().partition(b":")
        self.assertEqual(size, b"C2048")
        self.assertEqual(zlib.decompress(unescape(deflated), -15).decode(), plain)


class Options(Case):
    def test_the_psb_period(self):
        executable, counts = program("flow.c"), []
        for period in (None, 2):
            remote = self.connect(self.stub(":0", executable, "long"), lldb=True)
            remote.run_to(address_of(executable, "begin"))
            remote.trace("Start", iptTraceSize=1 << 16, psbPeriod=period)
            remote.run_to(address_of(executable, "end"))
            trace = remote.trace("GetBinaryData", kind="iptTrace", tid=remote.threads()[0])
            counts.append(round(len(trace) / (trace.count(PSB) - 0.5) / 2048))
        self.assertEqual(counts[0], 1)
        self.assertIn(counts[1], range(3, 7))

    def test_exec_empties_the_ring(self):
        executable = program("debuggee.c")
        remote = self.connect(self.stub(":0", executable, "family"), lldb=True)
        remote.run_to(address_of(executable, "execve"))
        remote.ask("QPassSignals:11;")
        remote.trace("Start", iptTraceSize=4096, tids=remote.threads())
        self.assertIn("reason:exec", remote.ask("vCont;c"))
        self.assertEqual(set(remote.trace("GetBinaryData", kind="iptTrace",
                                          tid=remote.threads()[0])), {0})


class BadInput(Case):
    def setUp(self):
        super().setUp()
        self.process = self.stub(":0", program("flow.c"), "calls")

    def test_malformed_packets_get_errors(self):
        remote = self.connect(self.process, lldb=True)
        for packet in ("m", "mzz,1", "m1,", "m0,8", "M0,2:00", "X0,1:}", "p", "p999", "P10=00",
                       "G0", "Z0,", "Z0,0,1", "Z2,0,0", "Z0,401000,1;X5,00", "Hx1", "Hgp1.1", "T",
                       "vCont;", "vCont;x", "vCont;t", "vCont;r1", "vAttach;", "vRun;6", "D;x",
                       "qXfer:features:read:nothing:0,10", "qXfer:auxv:read::", "QPassSignals:x",
                       "qRcmd,zz", "qptstub.read:pt:1", "Qptstub.run:{", "Qptstub.snapshot",
                       "jLLDBTraceStart:", "jLLDBTraceStart:{", "jLLDBTraceStop:[1]",
                       "jLLDBTraceGetState:" + "[" * 100000, "m" + "0" * (9 << 20)):
            self.assertRegex(remote.ask(packet), r"^E[0-9a-f]{2};[0-9a-f]+$", packet[:40])
        for packet in ("", "vMustReplyEmpty", "qCRC:0,1", "\0"):
            self.assertEqual(remote.ask(packet), "")
        self.assertEqual(remote.ask("vCont;c")[:3], "W00")

    def test_a_bad_checksum_is_asked_for_again(self):
        remote = self.connect(self.process, handshake=False)
        remote.connection.sendall(b"$qC#00")
        self.assertEqual(remote.connection.recv(1), b"-")
        first = remote.ask("qC")
        remote.connection.sendall(b"-")
        self.assertEqual((first[:2], remote.receive()), ("QC", first))

    def test_mutated_packets_leave_the_stub_serving(self):
        remote, chance = self.connect(self.process, lldb=True), random.Random(5)
        seeds = [b"m401000,10", b"x401000,10", b"p10;thread:1;", b"Hgp-1.0", b"Z2,4c0000,8",
                 b"z0,401000,1;X2,2227", b"qXfer:threads:read::0,100", b"qGetTLSAddr:0,0,0",
                 b"qMemoryRegionInfo:0", b"qSymbol:1:61", b"qptstub.read:side:1,0,10",
                 b"qXfer:btrace:read:all:0,10", b"Qbtrace-conf:pt:size=0x10", b"vFile:pread:3,1,0",
                 b"jLLDBTraceStart:" + escape(b'{"type":"intel-pt","tids":[1],"psbPeriod":1}')]
        for _ in range(3000):
            packet = bytearray(chance.choice(seeds))
            for _ in range(chance.randrange(1, 4)):
                at = chance.randrange(1, len(packet) + 1)
                packet[at:at + chance.randrange(3)] = chance.choice(
                    [b"", b"f" * 16, b"-1", b",", b":", b";", b"}", b"\xff", b"0"])
            remote.connection.sendall(frame(bytes(packet)))
            remote.receive()
        self.assertEqual(remote.ask("qEcho:alive"), "qEcho:alive")
