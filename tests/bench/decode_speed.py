#!/usr/bin/env python3
"""Measures ptscope's readers beside perf on the same traces, and compares with the targets."""
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))
from harness import PTSCOPE, checked, program, tool  # noqa: E402

REPEATS = 3


def count_instructions(bundle):
    group, = json.loads(checked(PTSCOPE, "report", "--json", bundle))["groups"]
    assert not group["gaps"]
    return group["totalInstructions"]


def record(folder, turns):
    bundle = folder / f"turns-{turns}"
    checked(PTSCOPE, "run", "--engine=translate", "--full", "--keep=always", "-o", bundle, "--",
            program(HERE / "workload.c"), turns)
    return bundle


def perf_script(bundle, options):
    checked(PTSCOPE, "export", "--format=perf", "-o", f"{bundle}.data", bundle)
    return [tool("perf"), "script", "-i", f"{bundle}.data", options]


def seconds(*command, output=subprocess.DEVNULL):
    """Elapsed, and on all cores together."""
    start, before = time.monotonic(), sum(os.times()[2:4])
    subprocess.run(command, stdout=output, check=True)
    return time.monotonic() - start, sum(os.times()[2:4]) - before


def describe(times):
    return "{:.2f} s ({:.2f} s of CPU)".format(*times)


def median_seconds(*command):
    return statistics.median_low(seconds(*command) for _ in range(REPEATS))


def peak_mb(*command):
    """By way of time(1), since a child of ours would count this interpreter's memory."""
    with tempfile.NamedTemporaryFile("r") as log:
        seconds(tool("time"), "-f", "%M", "-o", log.name, *command)
        return int(log.read()) * 1024 / 1e6


def judge(label, met, text):
    print(f"{label:30}{text}: {'met' if met else 'MISSED'}", flush=True)
    return met


def compare(label, instructions, ours, theirs, goal):
    return judge(label, theirs[0] / ours[0] >= goal,
                 f"{instructions:,} instructions in {describe(ours)}; perf {describe(theirs)}; "
                 f"{theirs[0] / ours[0]:.1f}x, target {goal}x")


def measure(folder):
    each_turn = count_instructions(record(folder, 10)) / 10
    large, tenth, small = (record(folder, int(count / each_turn) + 1)
                           for count in (1.1e9, 1.1e8, 2.1e7))
    instructions = count_instructions(large)
    assert instructions > 1e9 and count_instructions(small) >= 2e7
    with tempfile.TemporaryFile() as errors:
        theirs = seconds(*perf_script(large, "--itrace=e"), output=errors)
        assert not errors.tell(), "perf found errors in the trace"
    results = [compare(f"report, {len(os.sched_getaffinity(0))} cores", instructions,
                       median_seconds(PTSCOPE, "report", large), theirs, 1.5)]
    print(f"{'report, 1 core':30}{describe(median_seconds(PTSCOPE, 'report', '--jobs=1', large))}")
    results.append(compare("dump", count_instructions(small),
                           median_seconds(PTSCOPE, "dump", small),
                           seconds(*perf_script(small, "--itrace=i1i")), 10))
    for command in (["report"], ["calls"], ["dump", "--show=branches"],
                    ["export", "--format=perf", "-o", folder / "data"]):
        few, many = (peak_mb(PTSCOPE, *command, bundle) for bundle in (tenth, large))
        results.append(judge(f"memory of {command[0]}", many < 1.25 * few,
                             f"{few:.1f} MB, and {many:.1f} MB for 10x the trace, target 1.25x"))
    first, _ = median_seconds("sh", "-c", '"$0" dump "$1" | head', PTSCOPE, large)
    results.append(judge("dump | head", first < 0.2, f"{first:.3f} s, target 0.2 s"))
    return all(results)


def main():
    with tempfile.TemporaryDirectory() as folder:
        return 0 if measure(Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
