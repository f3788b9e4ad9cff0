"""Each flag's name, and the one line that says what it means and what to do."""

CHANGE_NOT_TIMED, OTHER_PRECISION = "change-not-timed", "other-precision"
FLAGS = {
    CHANGE_NOT_TIMED: "the benchmark's own file differs between the revisions, and every row ran "
    "the checkout's copy; --load-per-revision times each revision's own",
    "inexact": "within the tolerance, but well beyond what rounding explains; weigh its error "
    "against its speed",
    OTHER_PRECISION: "all or most of it ran in the case's dtype, and not in the precision that was "
    "asked for",
    "above-ceiling": "faster than this machine allows; make sure that all the work is done "
    "and the counts are right",
    "view": "results share memory, so the bytes never move and no bandwidth is given; "
    "copy them to get one",
    "constant-output": "the output does not change with the inputs; make sure that forward "
    "reads them",
    "mutates-inputs": "the call changes its inputs, so they are restored before each call, "
    "off the clock, which can leave them in cache",
    "growing-state": "the tensors that it holds grow with every call, as a key-value cache does, "
    "so each call may take longer than the last; reset them in the call, or use --decode",
    "non-finite": "results hold NaN or infinity, which can change the speed; use inputs that "
    "the op is defined on",
    "declared-bytes": "memory_workload is far from what inputs and outputs imply; the derived "
    "figure is used, so mend the hook",
    "denormals": "inputs hold denormal numbers, which many CPUs handle slowly; --why measures "
    "what flushing them gains",
    "cache-resident": "the working set fits in cache, so this is not memory bandwidth",
    "overhead": "mostly the engine's cost per call, not the kernel's",
    "launch-bound": "the GPU waits for the host, which sets the pace in a loop",
    "page-faults": "that share of the time goes to mapping fresh memory, not to the kernel; "
    "--allocator=reuse leaves it out",
    "drifting": "the time never settled; look for state that the calls build up",
    "busy": "other processes were using the cores; run again on a quiet machine",
    "throttled": "power or heat held the GPU's clock down; lock a lower clock with nvidia-smi to "
    "compare",
    "shared-gpu": "another process was on the GPU; run again on a free one",
}
#: A time with one of these may come from work that was not done.
WORK_IN_DOUBT = ("above-ceiling", "constant-output", "view")
#: These help to read a row. Any other casts doubt on it, and so stands beside a run's answer.
_EXPLANATORY = ("cache-resident", "overhead", "launch-bound", "mutates-inputs", "declared-bytes")


def is_warning(flag: str) -> bool:
    return flag not in _EXPLANATORY


def meaning_of(flag: str) -> str:
    return FLAGS.get(flag, "a flag that this version of benchfw does not know")
