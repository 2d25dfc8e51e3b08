#!/usr/bin/env python3
"""Runs unit test programs and the end-to-end tests side by side, and counts them together."""
import argparse
import concurrent.futures
import io
import os
import re
import subprocess
import sys
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE / "e2e"), str(HERE / "guest")]


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def discover():
    """Lists of test names. A class with its own set-up runs as one job, and goes first."""
    jobs = {}
    for folder in ("guest", "e2e"):
        loader = unittest.TestLoader()
        tests = list(flatten(loader.discover(str(HERE / folder))))
        if loader.errors:
            sys.exit("\n".join(loader.errors))
        for test in tests:
            together = type(test).setUpClass.__func__ is not unittest.TestCase.setUpClass.__func__
            jobs.setdefault(type(test) if together else test.id(), []).append(test.id())
    return list(jobs.values())


def run_tests(names):
    suite = unittest.defaultTestLoader.loadTestsFromNames(names)
    result = unittest.TextTestRunner(stream=io.StringIO()).run(suite)
    problems = result.failures + result.errors
    failed = {getattr(test, "test_case", test).id() for test, _ in problems}
    notes = [f"FAILED {test.id()}\n{text}" for test, text in problems]
    notes += [f"skipped {test.id()}: {reason}" for test, reason in result.skipped]
    passed = max(result.testsRun - len(failed) - len(result.skipped), 0)
    return passed, len(failed), len(result.skipped), notes


def run_unit(path):
    result = subprocess.run([path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            errors="replace")
    passed = len(re.findall(r"^\[ +OK \]", result.stdout, re.M))
    if result.returncode == 0 and passed:
        return passed, 0, 0, []
    failed = len(set(re.findall(r"^\[  FAILED  \] (\w+)$", result.stdout, re.M)))
    return passed, max(failed, 1), 0, [f"FAILED {path}\n{result.stdout}"]


def timed(function, argument):
    start = time.monotonic()
    return function(argument), time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only tests whose names hold one of these")
    parser.add_argument("--unit", nargs="*", default=[], help="cmocka programs to run too")
    options = parser.parse_args()

    def wanted(name):
        return not options.patterns or any(pattern in name for pattern in options.patterns)

    jobs = [(run_tests, chosen, chosen[0] if len(chosen) == 1 else chosen[0].rpartition(".")[0])
            for names in discover() if (chosen := list(filter(wanted, names)))]
    jobs += [(run_unit, path, path) for path in options.unit if wanted(path)]
    totals = [0, 0, 0]
    with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        labels = {pool.submit(timed, function, argument): label
                  for function, argument, label in jobs}
        for future in concurrent.futures.as_completed(labels):
            (*counts, notes), seconds = future.result()
            totals = [total + count for total, count in zip(totals, counts)]
            print("\n".join(notes) or f"ok {labels[future]} ({seconds:.1f} s)", flush=True)
    print("{} passed, {} failed, {} skipped".format(*totals))
    return 1 if totals[1] or not totals[0] else 0


if __name__ == "__main__":
    sys.exit(main())
