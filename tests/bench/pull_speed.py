#!/usr/bin/env python3
"""Measures pulls beside the cipher alone and the bare link, and compares with the targets."""
import contextlib
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))
from harness import PTSCOPE, PTSTUB, checked, program, read_line  # noqa: E402
from relay import Relay  # noqa: E402

REPEATS = 7
MIB = 1 << 20
SIZE = 64 * MIB
ROUND_TRIP = 0.020
RATE = 32 * MIB


@contextlib.contextmanager
def stub(folder, ballast):
    """The port of a stub that records a program with BALLAST in its file, which only it has."""
    executable = folder / "app"
    shutil.copy(program("debuggee.c"), executable)
    with open(executable, "ab") as file:
        file.write(ballast)
    with subprocess.Popen([PTSTUB, f"--tls={folder}/c", "--record", "localhost:0", executable,
                           "server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            assert read_line(process.stdout) == "ready\n"
            executable.unlink()
            yield int(re.search(r"port (\d+)",
                                read_line(process.stderr) + read_line(process.stderr))[1])
        finally:
            process.terminate()


def pull(folder, port):
    """The seconds of the whole command."""
    start = time.monotonic()
    checked(PTSCOPE, "pull", "--tls=c", "-o", "bundle", f"127.0.0.1:{port}", cwd=folder)
    seconds = time.monotonic() - start
    assert sum(path.stat().st_size for path in folder.glob("bundle/**/*")) > SIZE
    shutil.rmtree(folder / "bundle")
    return seconds


def relayed(folder, port, **options):
    """The seconds, and the bytes that crossed the link."""
    with contextlib.closing(Relay(port, **options)) as relay:
        return pull(folder, relay.port), relay.received


def judge(label, seconds, yardstick, name, goal):
    met = seconds / yardstick <= goal
    print(f"{label:44}{seconds:6.2f} s  {seconds / yardstick:.2f}x {name} ({yardstick:.2f} s), "
          f"target {goal}x: {'met' if met else 'MISSED'}", flush=True)
    return met


def best(function):
    return map(min, zip(*(function() for _ in range(REPEATS))))


def main():
    cipher = program(HERE / "cipher.c", "-Wl,--no-as-needed", "-lmbedcrypto")
    noise, met = random.Random(1).randbytes(SIZE), []
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        checked(PTSCOPE, "certs", "c", "127.0.0.1", cwd=folder)
        with stub(folder, noise) as port:
            seconds, alone = best(lambda: (pull(folder, port), float(checked(cipher, SIZE // MIB))))
            met.append(judge("64 MiB over TLS on loopback", seconds, alone, "the cipher", 2))
            far, near = best(lambda: [relayed(folder, port, delay=delay)[0]
                                      for delay in (ROUND_TRIP / 2, 0)])
            print(f"{'through a relay that adds 20 ms':44}{far:6.2f} s  "
                  f"{(far - near) / ROUND_TRIP:.0f} round trips more than with no delay")
            seconds, size = best(lambda: relayed(folder, port, delay=ROUND_TRIP / 2, rate=RATE))
            met.append(judge("  and carries 32 MiB a second", seconds, size / RATE,
                             "the bytes alone", 1.2))
        with stub(folder, noise[:SIZE // 2].hex().encode()) as port:
            seconds, _ = relayed(folder, port, delay=ROUND_TRIP / 2, rate=RATE / 4)
            met.append(judge("  or 8 MiB, of data that deflates to 58%", seconds, SIZE / RATE * 4,
                             "the plain bytes", 0.75))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
