#!/usr/bin/env python3
"""Measures ptstub beside gdbserver and lldb-server, and compares with the targets."""
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))
from harness import PTSTUB, address_of, program, read_line, tool  # noqa: E402

REPEATS = 3
PEERS = ("gdbserver", "lldb-server")


def start_server(name, *command):
    """The process and its port."""
    if name == "lldb-server":
        reading, writing = os.pipe()
        server = subprocess.Popen([tool("lldb-server-22", "lldb-server-19"), "gdbserver",
                                   f"--pipe={writing}", "127.0.0.1:0", "--", *command],
                                  pass_fds=[writing], stdout=subprocess.DEVNULL,
                                  stderr=subprocess.DEVNULL)
        os.close(writing)
        with open(reading) as pipe:
            return server, pipe.read().strip("\0")
    server = subprocess.Popen([PTSTUB if name == "ptstub" else tool(name), "--once", "127.0.0.1:0",
                               *command], stderr=subprocess.PIPE, bufsize=0)
    while not (found := re.search(r"port (\d+)", read_line(server.stderr))):
        assert server.poll() is None
    return server, found[1]


def measure(name, operation, rounds, sleepers=0, count_calls=False):
    """The rate, or the system calls of one operation; and the peak resident size in MB."""
    target = program(HERE / "target.c")
    server, port = start_server(name, target, str(sleepers))
    client = subprocess.Popen(
        [program(HERE / "raw_client.c"), port, operation, str(rounds),
         *(f"{address_of(target, symbol):x}" for symbol in ("tick", "tock", "noise"))],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert read_line(client.stdout) == "ready\n"
    with tempfile.NamedTemporaryFile() as log:
        if count_calls:
            tracer = subprocess.Popen([tool("strace"), "-e", "signal=none", "-o", log.name, "-p",
                                       str(server.pid)], stderr=subprocess.PIPE, bufsize=0)
            assert "attached" in read_line(tracer.stderr)
        client.stdin.write(b"\n")
        result = float(read_line(client.stdout))
        if count_calls:
            tracer.terminate()
            tracer.communicate()
            result = log.read().count(b"\n") / rounds
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
    client.communicate(b"\n")
    server.communicate()
    return result, int(peak) * 1024 / 1e6


def rate(*arguments):
    return statistics.median(measure(*arguments)[0] for _ in range(REPEATS))


def row(label, values, note=""):
    print(f"{label:34}" + "".join(f"{value:>13}" for value in values) + f"  {note}", flush=True)


def judge(met, text):
    return f"{text}: {'met' if met else 'MISSED'}"


def compare(label, operations, rounds, sleepers, goal, scale=1):
    """Each server uses whichever of the operations it is fastest with."""
    rates, calls = {}, []
    for name in ("ptstub", *PEERS):
        rates[name], best = max((rate(name, operation, rounds, sleepers), operation)
                                for operation in operations
                                if (name, operation) != ("gdbserver", "x"))
        calls.append(measure(name, best, max(rounds // 20, 5), sleepers, True)[0])
    ratio = rates["ptstub"] / max(rates[name] for name in PEERS)
    row(label, [f"{value / scale:,.0f}" for value in rates.values()],
        judge(ratio > goal, f"{ratio:.1f}x the better peer, target {goal}x"))
    row("  system calls for each", [f"{value:,.0f}" for value in calls])
    return ratio > goal, rates["ptstub"]


def main():
    # gdbserver listens on every interface, so everything runs in a network of its own.
    if sys.argv[1:] != ["--isolated"]:
        os.execvp("unshare", ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else []),
                              sys.executable, __file__, "--isolated"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True,
                   env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"})
    row("", ["ptstub", *PEERS])
    steps, _ = compare("single steps a second", ["step"], 10000, 0, 1)
    reads, _ = compare("memory reads, MB/s", ["x", "m"], 400, 0, 3, scale=1e6)
    stops, few = compare("stops a second, 500 threads", ["stop"], 60, 500, 1.5)
    many = rate("ptstub", "stop", 20, 5000)
    row("stops a second, 5,000 threads", [f"{many:,.1f}", "", ""],
        judge(few / many < 15, f"{few / many:.1f}x the time for 10x the threads, target 15x"))
    sizes = [measure(name, "stop", 5, 500)[1] for name in ("ptstub", *PEERS)]
    row("peak resident MB, 500 threads", [f"{size:.1f}" for size in sizes],
        judge(sizes[0] < 10, "target 10"))
    return 0 if steps and reads and stops and few / many < 15 and sizes[0] < 10 else 1


if __name__ == "__main__":
    sys.exit(main())
