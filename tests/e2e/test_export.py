"""Exports for perf, trace-cmd and Perfetto, each judged by its own reader; and kernel traces."""
import collections
import json
import os
import re
import struct
from pathlib import Path

from harness import PTSCOPE, Case, between, address_of, checked, program, tool

Slice = collections.namedtuple("Slice", "start duration depth name")


class Exporter(Case):
    def export(self, name, *options):
        checked(PTSCOPE, "export", f"--format={name}", "-o", name, *options, "bundle",
                cwd=self.folder)
        return self.folder / name

    def records(self, *options):
        return [json.loads(line) for line in checked(
            PTSCOPE, "dump", "--json", "--show=calls", *options, "bundle",
            cwd=self.folder).splitlines()]

    def calls(self):
        """Each thread's calls and returns, as (is a call, function)."""
        threads, stack = collections.defaultdict(list), []
        for record in self.records() + [{"type": "thread"}]:
            if record["type"] == "thread":
                while stack:
                    tid, name = stack.pop()
                    threads[tid].append((False, name))
            elif record["type"] in ("call", "return"):
                threads[record["tid"]].append((record["type"] == "call", record["function"]))
                if record["type"] == "call":
                    stack.append((record["tid"], record["function"]))
                else:
                    stack.pop()
        return threads


class Perf(Exporter):
    def test_traces_of_cpus_equal_the_steppers_log(self):
        executable = program("flow.c")
        self.record(executable, "calls", options=["--per-cpu"])
        found, = self.perf_addresses().values()
        self.assertSameAddresses(between(found, *(address_of(executable, name)
                                                  for name in ("begin", "end"))),
                                 self.step_log(executable, "calls")[0])
        self.assertRegex(self.perf("report", "--stdio", "--itrace=i100i"),
                         r"\d%.* flow .*\[\.\] \w")

    def test_threads_that_share_cpus(self):
        self.record(program("threads.c"), options=["--per-cpu"])
        found, threads = self.perf_addresses(), self.dump()
        self.assertGreater(len(threads), 2)
        for thread in threads:
            self.assertSameAddresses(found[thread["tid"]], self.addresses(thread))

    def test_refusals_leave_no_file(self):
        self.record(program("flow.c"), "calls")
        for options, status, pattern in (
                (["perf", "--per-cpu"], 1, "no traces of CPUs"),
                (["perf", "--depth=1"], 2, "takes no --depth"),
                (["trace-cmd", "--kernel-trace=x"], 2, "takes no --kernel-trace"),
                (["perfetto", "--kernel-trace=x"], 1, "cannot read x"),
                (["perfetto", "--from=2", "--to=1"], 2, "later than")):
            self.assertOneLineError(self.ptscope("export", "-o", "out", "--format", *options,
                                                 "bundle"), status, pattern)
        next((self.folder / "bundle").rglob("flow")).write_bytes(b"short")
        for name in ("perf", "trace-cmd", "perfetto"):
            self.assertOneLineError(self.ptscope("export", "-o", "out", "--format", name, "bundle"),
                                    1, "damaged")
        self.assertEqual(os.listdir(self.folder), ["bundle"])

    def perf(self, command, *options):
        return checked(tool("perf"), command, "-i", self.export("perf", "--per-cpu"), *options,
                       env={"HOME": str(self.folder)})

    def perf_addresses(self):
        threads = collections.defaultdict(list)
        for line in self.perf("script", "--itrace=i1ie", "-F", "tid,ip").splitlines():
            self.assertNotIn("error", line)
            threads[int(line.split()[0])].append(int(line.split()[1], 16))
        return threads


class TraceCmd(Exporter):
    def check(self, path):
        """Returns the report's lines, as (instance, tid, CPU, time, text)."""
        lines = re.findall(r"^(?: *(\S+):)? +\S+-(\d+) +\[(\d+)\] +([\d.]+): \w+: +(.*)",
                           checked(tool("trace-cmd"), "report", "-t", "-O", "fgraph:tailprint",
                                   "-i", path), re.M)
        found = collections.defaultdict(list)
        for _, tid, _, _, text in lines:
            if match := re.search(r"\| +(\S+)\(\)( \{|;)", text):
                found[int(tid)] += [(True, match[1])] + [(False, match[1])] * (match[2] == ";")
            elif match := re.search(r"\} /\* (\S+) \*/", text):
                found[int(tid)].append((False, match[1]))
        self.assertEqual(dict(found), dict(self.calls()))
        return lines

    def test_calls_signals_and_times(self):
        self.record(program("flow.c"), "signals", options=["--timing"])
        # A monotonic clock that ran twice as fast as the TSC says.
        path = self.folder / "bundle/ptscope.json"
        description = json.loads(path.read_text())
        rate = description["tscPerfZeroConversion"]
        description["anchors"] = [{"tsc": ticks, "wallNs": 1, "monotonicNs":
                                   2 * ticks * rate["timeMult"] >> rate["timeShift"]}
                                  for ticks in (0, 1 << 56)]
        path.write_text(json.dumps(description))
        lines = self.check(self.export("trace-cmd"))
        self.assertRegex(str(lines), "signal: SIG")
        start, end = (record["timeNs"] for record in self.records("--function=main")
                      if record["type"] in ("call", "return"))
        ours = [int(line[3].replace(".", "")) for line in lines
                if re.search(r" main(\(\)| \*/)", line[4])]
        self.assertAlmostEqual(ours[1] - ours[0], 2 * (end - start), delta=4)
        self.assertRegex(checked(tool("trace-cmd"), "dump", "--summary", "--options", "-i",
                                 self.folder / "trace-cmd"), r'(?s)7\s+\[Version\].*"mono" \[clock')

    def test_each_further_process_has_an_instance(self):
        self.record(program("debuggee.c"), "family", status=3)
        instances = {line[0]: line[1] for line in self.check(self.export("trace-cmd"))}
        self.assertEqual(len(instances), len(self.info()["processes"]))
        self.assertEqual([name for name, tid in instances.items() if not name.endswith(f"-{tid}")],
                         [""])

    def test_threads_are_on_their_cpus(self):
        self.record(program("threads.c"), options=["--per-cpu"])
        lines = self.check(self.export("trace-cmd"))
        self.assertEqual({(int(line[1]), int(line[2])) for line in lines},
                         {(record["tid"], record["cpu"]) for record in self.records()
                          if record["type"] in ("call", "return")})


class Perfetto(Exporter):
    def setUp(self):
        super().setUp()
        self.record(program("flow.c"), "signals", options=["--timing"])

    def decode(self, *options):
        """The slices in the order in which they begin, and the marks, as protoc reads them."""
        with open(self.export("perfetto", *options), "rb") as file:
            text = checked(tool("protoc"), "--decode_raw", stdin=file)
        slices, marks, stack, now = [], [], [], 0
        for packet in text.split("\n}\n"):
            kind = re.search(r"^  11 \{\n    9: (\d)", packet, re.M)
            time = int(re.search(r"^  8: (\d+)|\Z", packet, re.M)[1] or 0)
            if kind and kind[1] == "3":
                marks.append(re.search(r'23: "(.*)"|\Z', packet)[1])
            elif kind and kind[1] == "1":
                stack.append(len(slices))
                slices.append(Slice(now := now + time, None, len(stack) - 1, None))
            elif kind:
                index, now = stack.pop(), now + time
                slices[index] = slices[index]._replace(duration=now - slices[index].start)
        self.assertEqual(stack, [])
        return slices, marks

    def query(self, path, *queries):
        if "PTSTUB_PERFETTO" not in os.environ:
            self.skipTest("PTSTUB_PERFETTO does not name Perfetto's engine; see doc/interchange.md")
        errors, *results = map(json.loads, checked(
            tool("node"), Path(__file__).with_name("perfetto_query.js"),
            os.environ["PTSTUB_PERFETTO"], path,
            "select name from stats where value and severity != 'info'", *queries).splitlines())
        self.assertEqual(errors, [])
        return results

    def test_calls_and_marks(self):
        (slices, marks), records = self.decode(), self.records()
        self.assertEqual([each.start for each in slices],
                         [record["timeNs"] for record in records if record["type"] == "call"])
        self.assertEqual(marks, [f"signal: {record['name']}" for record in records
                                 if record["type"] == "signal"])
        self.assertTrue(marks)

    def test_a_gap_is_marked(self):
        with open(self.folder / "bundle/traces/1.pt", "r+b") as file:
            file.seek(-300, os.SEEK_END)
            file.write(b"\x02\xff" * 20)
        self.assertRegex(str(self.decode()[1]), "gap: the trace")

    def test_limits(self):
        every, _ = self.decode()
        least = sorted(each.duration for each in every)[-20]
        start, end = every[len(every) // 3].start, every[len(every) // 2].start
        self.assertEqual(self.decode("--depth=5")[0], [each for each in every if each.depth < 5])
        self.assertEqual(self.decode(f"--min-duration={least}ns")[0],
                         [each for each in every if each.duration >= least])
        self.assertEqual(self.decode(f"--from={start}ns", f"--to={end}ns")[0], [
            each._replace(start=max(each.start, start),
                          duration=min(each.start + each.duration, end) - max(each.start, start))
            for each in every if each.start <= end and each.start + each.duration >= start])

    def test_the_trace_processor_loads_it(self):
        (self.folder / "bundle").rename(self.folder / "flow")
        self.record(program("debuggee.c"), "family", status=3, options=["--timing"])
        kernel = self.export("trace-cmd", "--depth=3")
        found, events = self.query(
            self.export("perfetto", f"--kernel-trace={kernel}"),
            "select tid || ' ' || s.name from slice s join thread_track t on s.track_id = t.id "
            "join thread using (utid) where category is null and dur >= 0 order by tid, ts, s.id",
            "select name from slice where category = 'kernel' order by ts, id")
        self.assertEqual(found, [f"{tid} {name}" for tid, calls in sorted(self.calls().items())
                                 for is_call, name in calls if is_call])
        self.assertEqual(events, [record["name"] for record in
                                  self.records(f"--kernel-trace={kernel}")
                                  if record["type"] == "kernel"])
        self.assertTrue(events)


class KernelTrace(Exporter):
    """Our own export stands in for the kernel's here; tests/guest has the real one."""

    def setUp(self):
        super().setUp()
        self.record(program("debuggee.c"), "family", status=3, options=["--timing"])
        self.path = self.export("trace-cmd")

    def converted(self, *options):
        checked(tool("trace-cmd"), "convert", "-i", self.path, "-o", self.folder / "converted",
                *options)
        return (self.folder / "converted").read_bytes()

    def merge(self, data, *options):
        (self.folder / "kernel é.dat").write_bytes(data)
        return self.ptscope("dump", "--show=calls", "--kernel-trace=kernel é.dat", *options,
                            "bundle")

    def test_every_version_and_instance_merges_alike(self):
        records = self.records(f"--kernel-trace={self.path}")
        events = [record for record in records if record["type"] == "kernel"]
        self.assertEqual(len({event["instance"] for event in events}),
                         len(self.info()["processes"]))
        self.assertEqual({event["tid"] for event in events}, set(self.calls()))
        expected = self.merge(self.path.read_bytes()).stdout
        self.assertRegex(expected, r"debuggee \d+/\d+  \[kernel: funcgraph_entry --> main \(\d\)\]")
        self.assertEqual(self.merge(self.converted("--compression", "zstd")).stdout, expected)
        tid = events[-1]["tid"]
        self.assertEqual({record["tid"] for record in
                          self.records(f"--kernel-trace={self.path}", f"--thread={tid}")}, {tid})

    def test_what_cannot_be_aligned_is_refused(self):
        data = self.path.read_bytes()
        count = data.rindex(struct.pack("<HI", 8, 4))
        for changed, pattern in (
                (data.replace(b"\0mono\0", b"\0boot\0"), "clock 'boot'.* -C x86-tsc"),
                (data[:count] + b"\x16" + data[count + 1:], "latency.*'trace-cmd record -C x86"),
                (data[:count] + b"\x0e" + data[count + 1:], "-C x86-tsc' and without --tsc2nsec"),
                (self.converted("--file-version", "6").replace(b"flyrecord", b"latency  "),
                 "latency")):
            self.assertOneLineError(self.merge(changed), 1, pattern)

    def test_damage_is_named(self):
        data = self.path.read_bytes()
        for changed, pattern in (
                (b"text", "not a trace.dat"), (data[:-50], "cut short at byte 24: the options"),
                (data[:-8] + data[24:32], r"byte \d+: its options .* form a loop"),
                (data[:4104] + b"\xff" * 4088 + data[8192:], "damaged"),
                (data.replace(b"header_page\0", b"header_page\xff"), "damaged before its first")):
            self.assertOneLineError(self.merge(changed), 1, pattern)
