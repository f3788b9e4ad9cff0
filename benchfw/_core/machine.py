"""What this machine has, as far as this process may use it."""

import hashlib
import math
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_CPUS = Path("/sys/devices/system/cpu")
_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")
#: The settings of glibc's malloc under which freed memory stays mapped and is used again.
MALLOC_REUSE = (
    "mmap_max=0",
    f"trim_threshold={2**62}",
    # Other threads' arenas map every block of 64 MiB or more anew, whatever `mmap_max` says.
    "arena_max=1",
    # An aligned block leaves slivers at both ends. Cached, they keep it from being merged when it
    # is freed, so it is too small for the next such request and the heap goes on growing.
    "tcache_count=0",
    "mxfast=0",
)


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _sysctl(name: str) -> str:
    if sys.platform != "darwin":
        return ""
    return subprocess.run(["sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def _cgroup_folders(controller: str) -> list[Path]:
    """This process's control group and its ancestors, any of which may set a limit."""
    folders = []
    for line in _read(_PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            folders += [_CGROUPS / controllers / part for part in (own, *own.parents)]
    return folders


def _core_of(cpu: int) -> str:
    return _read(_CPUS / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)


def allowed_cpus() -> list[int]:
    """The CPUs in this process's affinity, with one of each physical core first."""
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1))
    seen: dict[str, int] = {}
    ranked = []
    for cpu in sorted(os.sched_getaffinity(0)):
        core = _core_of(cpu)
        seen[core] = seen.get(core, 0) + 1
        ranked.append((seen[core], cpu))
    return [cpu for _, cpu in sorted(ranked)]


def cores() -> int:
    """How many threads can run at once, under the affinity and any cgroup's quota."""
    count = len(allowed_cpus())
    for folder in _cgroup_folders("cpu"):
        version_1 = [_read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(folder / "cpu.max").split() or version_1
        if quota.isdigit() and period.isdigit():
            count = min(count, max(1, math.floor(int(quota) / int(period))))
    return count


def physical_cores() -> int:
    """`cores`, with a core's hardware threads counted once, and no efficiency cores of Apple's."""
    if sys.platform == "win32":
        import psutil  # Only the parent asks, and that has it.

        count = psutil.cpu_count(logical=False) or cores()
    else:
        on_macos = _sysctl("hw.perflevel0.physicalcpu") or _sysctl("hw.physicalcpu")
        count = int(on_macos or len(set(map(_core_of, allowed_cpus()))))
    return min(count, cores())


def _memory_limits() -> list[tuple[Path, int]]:
    return [
        (folder, int(text))
        for folder in _cgroup_folders("memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        # Version 1 spells "no limit" as a huge number.
        if (text := _read(folder / name)).isdigit() and int(text) < 2**62
    ]


def memory_limit() -> int | None:
    """The least of the cgroups' limits in bytes, if there is one."""
    return min((limit for _, limit in _memory_limits()), default=None)


def memory_headroom() -> int:
    """The bytes that the cgroups' limits still leave. The page cache gives way, so it is free."""

    def held(folder: Path) -> int:
        stat = dict(re.findall(r"^(\w+) (\d+)$", _read(folder / "memory.stat"), re.MULTILINE))
        keys = ("total_rss", "total_shmem") if "total_rss" in stat else ("anon", "shmem")
        return sum(int(stat.get(key, 0)) for key in keys)

    return min((max(limit - held(folder), 0) for folder, limit in _memory_limits()), default=2**63)


def cache_bytes() -> int:
    """The size of all last-level caches that the allowed CPUs reach; 32 MiB if unknown."""
    caches: dict[tuple[int, str], int] = {}
    for cpu in allowed_cpus():
        for folder in (_CPUS / f"cpu{cpu}/cache").glob("index*"):
            if size := re.fullmatch(r"(\d+)([KM])", _read(folder / "size")):
                key = int(_read(folder / "level") or 0), _read(folder / "shared_cpu_list")
                caches[key] = int(size[1]) << (10 if size[2] == "K" else 20)
    last = max((level for level, _ in caches), default=0)
    found = sum(size for (level, _), size in caches.items() if level == last)
    return found or int(_sysctl("hw.l3cachesize") or _sysctl("hw.l2cachesize") or 0) or 32 << 20


def has_glibc(*least: int) -> bool:
    library, version = platform.libc_ver()
    return library == "glibc" and tuple(map(int, version.split(".")[:2])) >= least


def can_reuse_memory() -> bool:
    return has_glibc(2, 26)


def has_huge_pages() -> bool:
    """Whether glibc's malloc can be told to use transparent huge pages."""
    setting = _read(Path("/sys/kernel/mm/transparent_hugepage/enabled"))
    return has_glibc(2, 35) and ("[madvise]" in setting or "[always]" in setting)


@cache
def cpu_name() -> str:
    facts = dict(
        re.findall(r"^(model name|cpu family|model)\s*: (.+)$", _read(_PROC / "cpuinfo"), re.M)
    )
    name = facts.get("model name") or _sysctl("machdep.cpu.brand_string") or platform.processor()
    # Virtual machines often give one name to every generation.
    if not re.search(r"\d", name) and {"cpu family", "model"} <= set(facts):
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return " ".join(name.split()) or platform.machine()


def cpu_has(*features: str) -> bool | None:
    """Whether it has any of these, as Linux names them. None where that is not known."""
    listed = re.search(r"^(?:flags|Features)\s*: (.+)$", _read(_PROC / "cpuinfo"), re.M)
    return not set(features).isdisjoint(listed[1].split()) if listed else None


def host_digest() -> str:
    """Tells machines apart without naming them."""
    identity = f"{platform.node()} {_read(Path('/etc/machine-id'))} {cpu_name()}"
    return hashlib.sha256(identity.encode()).hexdigest()[:8]


def boot_id() -> str:
    """Shared by all containers on one running Linux kernel; empty elsewhere."""
    return _read(_PROC / "sys/kernel/random/boot_id")


def page_faults() -> int:
    """Those that this process has taken so far."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def peak_memory() -> int:
    """The most bytes that this process has had resident; 0 where that is not known."""
    if sys.platform == "win32":
        return 0
    # getrusage would also count what the process that started this one had reached.
    if peak := re.search(r"VmHWM:\s*(\d+) kB", _read(_PROC / "self/status")):
        return int(peak[1]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def reset_peak_memory() -> None:
    """On Linux, the peak starts again from what is resident now."""
    with suppress(OSError):
        (_PROC / "self/clear_refs").write_text("5")


def gibibytes(size: float) -> str:
    if size < 2**30:
        return f"{size / 2**20:,.0f} MiB"
    return f"{size / 2**30:,.1f} GiB"
