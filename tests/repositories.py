"""Git repositories with a kernel whose cost and result each commit chooses."""

import subprocess
import textwrap

#: Below 4096 elements, the check makes dozens of further calls, and each would sleep.
BENCH = """
    import benchfw
    from kernels import double

    benchfw.register_function({"x": "64,64"})(double)
"""


def kernel(ms=0, factor=2):
    """It sleeps, so that a busy machine changes little."""
    return f"import time\n\ndef double(x):\n    time.sleep({ms} / 1e3)\n    return x * {factor}\n"


class Repository:
    def __init__(self, root, package="kernels"):
        self.root, self.file = root, f"{package}/__init__.py"
        root.mkdir(exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.write({"bench.py": BENCH})

    def git(self, *arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *who, *arguments], cwd=self.root, text=True).strip()

    def write(self, files):
        for name, text in ({self.file: files} if isinstance(files, str) else files).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))

    def commit(self, files=(), subject="change"):
        """`files` may be the kernel's text alone."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", f"--message={subject}")
        return self.git("rev-parse", "HEAD")

    def everything(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
