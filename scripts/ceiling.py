"""benchfw's main-memory ceiling over a C copy with non-temporal stores. Needs gcc on x86-64."""

import subprocess
import tempfile
from pathlib import Path
from statistics import median

from _measuring import benchfw, verdict

from benchfw._core.machine import cores

_TURNS = 7

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "stream_copy"), Path(__file__).with_name("stream_copy.c")
        subprocess.run(["gcc", "-O2", "-mavx2", "-fopenmp", source, "-o", program], check=True)
        for threads in sorted({1, cores()}):
            ours, theirs = [], []
            for _ in range(_TURNS):
                (machine,), _seconds = benchfw("machine", f"--threads={threads}")
                ours.append(machine["ceiling"])
                size = machine["curve"][-1][0]
                theirs.append(float(subprocess.check_output([program, str(threads), str(size)])))
            ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
            print(
                f"{threads} threads: {median(ours):.1f} GB/s against {median(theirs):.1f} in C, "
                f"ratio {ratio:.2f}: {verdict(ratio >= 0.9)}"
            )
