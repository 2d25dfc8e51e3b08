#!/usr/bin/env python3
"""Builds the libFuzzer targets and runs them, one after the other."""
import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(HERE.parent / "e2e"))
from seeds import SEEDS  # noqa: E402

# Adding 0 to a null pointer is how an empty array is walked, and only clang minds.
SANITIZERS = ("-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=pointer-overflow "
              "-fno-sanitize-recover=all")


def build(level, jobs):
    """The folder of the targets. Without optimization they build three times as fast."""
    folder = ROOT / f"build/fuzz-O{level}"
    folder.mkdir(parents=True, exist_ok=True)
    commands = [["make", "-s", f"-j{jobs}", "-f", "Makefile", "-f", HERE / "rules.mk",
                 *(f"fuzz_{name}" for name in SEEDS)]]
    if not (folder / "Makefile").exists():
        commands.insert(0, ["../../configure", "CC=clang",
                            f"CFLAGS=-gline-tables-only -O{level} {SANITIZERS}"])
    for command in commands:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
    return folder


def fuzz(folder, name, *flags):
    """Whether it passed, and its log. An input that fails is kept as FOLDER/NAME.failed."""
    fast = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="ptstub-fuzz-", dir=fast) as scratch:
        scratch = Path(scratch)
        (scratch / "corpus").mkdir()
        for index, seed in enumerate(SEEDS[name]):
            (scratch / f"corpus/seed-{index}").write_bytes(seed)
        result = subprocess.run(
            [folder / f"fuzz_{name}", "-max_len=4096", "-timeout=60", "-malloc_limit_mb=256",
             "-exact_artifact_path=last-input", "-close_fd_mask=2", *flags, "corpus"],
            cwd=scratch, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, errors="replace")
        if result.returncode and (scratch / "last-input").exists():
            shutil.copy(scratch / "last-input", folder / f"{name}.failed")
    return result.returncode == 0, result.stdout


def coverage(log):
    """How many edges the last report of a log had reached."""
    return int(re.findall(r" cov: (\d+)", log)[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SEEDS)}")
    parser.add_argument("--seconds", type=int, default=300, help="for each (default 300)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SEEDS):
        parser.error(f"there is no target {unknown.pop()}")
    folder, status = build(1, len(os.sched_getaffinity(0))), 0
    for name in options.names or SEEDS:
        passed, log = fuzz(folder, name, f"-max_total_time={options.seconds}")
        if passed:
            print(f"ok {name}: {log.splitlines()[-1]}, {coverage(log)} edges", flush=True)
        else:
            print(f"{log[-6000:]}\nFAILED {name} on {folder}/{name}.failed", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
