"""Traces equal an independent single-step log, in LLDB, GDB and ptscope."""
import re
import shutil

from harness import DYNAMIC, PIE, Case, address_of, between, checked, program

SCENES = ("calls", "recursion", "syscalls", "signals", "traps", "repeats", "jumps", "returns")
LLDB_QUIET = "process handle -p true -s false -n false SIGUSR1 SIGUSR2 SIGURG SIGILL SIGSEGV"
GDB_QUIET = "handle SIGUSR1 SIGUSR2 SIGURG SIGILL SIGSEGV nostop noprint pass"


class InLldb(Case):
    def trace(self, executable, *arguments, start="thread trace start -s 1048576", extra=()):
        stub = self.stub(":0", executable, *arguments)
        transcript = self.lldb(
            f"gdb-remote {stub.port}", LLDB_QUIET,
            *(f"breakpoint set -a {address_of(executable, name)}" for name in ("begin", "end")),
            "continue", start, *extra, "continue", self.lldb_dump("live"),
            "thread trace dump info", "thread trace dump function-calls", "trace save saved",
            "kill", "target delete", "trace load saved/trace.json", self.lldb_dump("reloaded"),
            executable=executable)
        live = self.lldb_addresses("live")
        self.assertSameAddresses(self.lldb_addresses("reloaded"), live)
        self.assertSameAddresses(self.addresses(self.dump("saved")[0]), live)
        self.assertInOrder(transcript, "Trace technology: intel-pt", "Total number of trace items")
        return live, transcript

    def check(self, executable, *arguments, **options):
        live, transcript = self.trace(executable, *arguments, **options)
        self.assertSameAddresses(live, self.step_log(executable, *arguments)[0])
        return transcript

    def test_exceptions(self):
        self.check(program("throw.cc", *DYNAMIC))

    def test_process_trace_with_timestamps(self):
        self.check(program("flow.c"), "syscalls", start="process trace start -s 65536 -t -p 1")
        self.assertIn("HW clock tick", [item.get("event") for item in self.lldb_items("live")])

    def test_function_calls(self):
        self.assertInOrder(self.check(program("flow.c"), "calls"), r"call tree #0",
                           r"flow`calls", r"flow`twice", r"flow`choose")

    def test_breakpoints_and_steps_do_not_show(self):
        self.check(program("flow.c"), "calls",
                   extra=("breakpoint set -n twice -G true", "stepi", "stepi", "next"))

    def test_a_wrapped_ring_keeps_the_newest(self):
        executable = program("flow.c")
        live, _ = self.trace(executable, "long", start="thread trace start")
        expected = self.step_log(executable, "long")[0]
        self.assertTrue(len(expected) / 8 < len(live) < len(expected) / 2, len(live))
        self.assertSameAddresses(live, expected[-len(live):])

    def test_many_psb_blocks(self):
        self.check(program("flow.c"), "long")


class InGdb(Case):
    def history(self, executable, *arguments):
        stub = self.stub(":0", executable, *arguments)
        transcript = self.gdb(
            f"target remote :{stub.port}", GDB_QUIET, "break *begin", "break *end", "continue",
            "set record btrace pt buffer-size 1048576", "record btrace", "continue", "info record",
            "set record instruction-history-size unlimited", "record instruction-history 1",
            executable=executable)
        self.assertIn("(0 gaps)", transcript)
        return [int(text, 16) for text in re.findall(r"^\d+\t\s+0x(\w+)", transcript, re.M)]

    def check(self, executable, *arguments):
        self.assertSameAddresses(self.history(executable, *arguments),
                                 self.step_log(executable, *arguments)[0])

    def test_exceptions(self):
        self.check(program("throw.cc", *DYNAMIC))

    def test_many_psb_blocks(self):
        self.check(program("flow.c"), "long")


class InPtscope(Case):
    def check(self, executable, *arguments):
        """From the program's first instruction to its last."""
        self.record(executable, *arguments)
        self.assertSameAddresses(self.addresses(self.dump()[0]),
                                 self.step_log(executable, *arguments, whole=True)[0])

    def test_each_thread_has_its_own(self):
        executable = program("threads.c")
        bounds = [address_of(executable, name) for name in ("work_begin", "work_end")]
        self.record(executable)
        threads, expected = self.dump(), self.step_log(executable)
        self.assertEqual(len(threads), 4)
        for thread, steps in zip(threads[1:], expected[1:]):
            self.assertSameAddresses(between(self.addresses(thread), *bounds),
                                     between(steps, *bounds))

    def test_a_moved_bundle_loads_in_lldb_without_the_program(self):
        copy = self.folder / "my prögram"
        shutil.copy(program("flow.c", *PIE), copy)
        self.record(copy, "clocks")
        copy.unlink()
        (self.folder / "bundle").rename(self.folder / "moved élsewhere")
        self.lldb("trace load 'moved élsewhere/trace.json'", self.lldb_dump("loaded"))
        thread = self.dump("moved élsewhere")[0]
        self.assertIn("[vdso]", {item.get("module") for item in thread["items"]})
        self.assertSameAddresses(self.lldb_addresses("loaded"), self.addresses(thread))

    def test_unloaded_and_generated_code(self):
        first, second = (program("plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DTURNS={n}")
                         for name, n in (("first", 3), ("second", 9)))
        command = (program("loader.c", *DYNAMIC), first, "first", second, "second")
        self.record(*command)
        thread = self.dump()[0]
        self.assertSameAddresses(self.addresses(thread), self.step_log(*command, whole=True)[0])
        entries = {item.get("function", item["module"]): item["address"]
                   for item in thread["items"] if item["offset"] == 0}
        self.assertEqual(entries["first"], entries["second"])
        self.assertIn("[anonymous]", entries)

    def test_code_that_changes_in_memory(self):
        self.check(program("changes.c"))

    def test_a_rewritten_file_shows_a_gap_and_then_its_new_code(self):
        self.record(program("changes.c"), "code")
        seen = [item["offset"] if item["type"] == "instruction" else "gap"
                for item in self.dump()[0]["items"]
                if item.get("module") == "code" or "no code" in item.get("reason", "")]
        self.assertEqual(seen, ["gap", 0, 2, 5])

    def test_stepping_does_not_show(self):
        native = checked(program("stealth.c"))
        self.assertEqual(native.count(": ok\n"), 14)
        self.assertEqual(self.record(program("stealth.c")).stdout, native)
        for image in self.dump():
            self.assertTrue(self.addresses(image))


class InPtscopeStepped(InPtscope):
    # Slow, and about bundles rather than engines.
    test_a_moved_bundle_loads_in_lldb_without_the_program = None

    def record(self, *command, options=(), **more):
        return super().record(*command, options=("--engine=step", *options), **more)


def scene_test(scene):
    return lambda self: self.check(program("flow.c"), scene)


for each in SCENES:
    # A debugger takes the program's own int3 for a stop.
    for case in (InPtscope,) if each == "traps" else (InLldb, InGdb, InPtscope):
        setattr(case, f"test_{each}", scene_test(each))
del case
