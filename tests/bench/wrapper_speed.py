#!/usr/bin/env python3
"""Times ptscope run on many short processes, beside Valgrind, and watches the stub's memory."""
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))
from harness import ENVIRONMENT, PTSCOPE, checked, tool  # noqa: E402

TESTS = 20
# The command's parent is the stub.
PEAK = "grep VmHWM /proc/$PPID/status"


def make_project(folder):
    names = " ".join(f"unit{index}" for index in range(TESTS))
    (folder / "configure.ac").write_text("AC_INIT(t,1)\nAM_INIT_AUTOMAKE(foreign)\nAC_PROG_CC\n"
                                         "AC_CONFIG_FILES(Makefile)\nAC_OUTPUT\n")
    (folder / "Makefile.am").write_text(f"check_PROGRAMS = {names}\nTESTS = $(check_PROGRAMS)\n")
    for name in names.split():
        (folder / f"{name}.c").write_text(
            '#include <stdio.h>\nint main(void) { return printf("%g\\n", 0.5) != 4; }\n')
    checked("sh", "-c", "autoreconf -i && ./configure && make check", cwd=folder)


def timed(wrapper, script, folder):
    """Seconds, and the peak resident size of the wrapper in MB."""
    start = time.monotonic()
    output = subprocess.run([*wrapper, "sh", "-ec", f"{script}; {PEAK}"], cwd=folder, check=True,
                            env=ENVIRONMENT, stdout=subprocess.PIPE, text=True).stdout
    return time.monotonic() - start, int(output.split()[-2]) * 1024 / 1e6


def loop(count):
    return f"for i in $(seq {count}); do /bin/true; done"


def main():
    ours = [PTSCOPE, "run", "--"]
    valgrind = [tool("valgrind"), "-q", "--tool=none", "--trace-children=yes"]
    met = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_project(folder)
        for title, script in ((f"make check of {TESTS} tests", "make -s check >/dev/null"),
                              ("1,000 processes", loop(1000))):
            native, (traced, peak), peer = (timed([], script, folder)[0],
                                            timed(ours, script, folder),
                                            timed(valgrind, script, folder)[0])
            met &= traced < peer
            print(f"{title}: native {native:.2f} s, ptscope run {traced:.1f} s with {peak:.1f} MB, "
                  f"valgrind {peer:.1f} s: {traced / peer:.2f}x", flush=True)
        fewer = timed(ours, loop(100), folder)[1]
    print(f"100 processes: {fewer:.1f} MB, so ten times as many take {peak / fewer:.2f}x")
    met &= peak < 1.25 * fewer
    print("faster than Valgrind, with flat memory:", "met" if met else "MISSED")
    return not met


if __name__ == "__main__":
    sys.exit(main())
