"""TensorFlow's `BenchmarkEntries`, filled as `tf.test.Benchmark.run_op_benchmark` fills them."""

import os

from benchfw._core.errors import UsageError, explain, install_hint
from benchfw._reports.exports.entries import Entry
from benchfw._results.records import RunInfo


def benchmark_entries(info: RunInfo, entries: list[Entry]) -> bytes:
    # Only the message class is wanted, not TensorFlow's news about the processor.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        from tensorflow.core.util import test_log_pb2
    except ImportError as error:
        raise UsageError(
            f"the tf-test format needs TensorFlow ({explain(error)}); {install_hint('tensorflow')}"
        ) from None

    message = test_log_pb2.BenchmarkEntries()
    for entry in entries:
        # The proto's comment says "total", but run_op_benchmark reports the time of one call.
        row = message.entry.add(
            name=entry.name, iters=sum(entry.calls), wall_time=entry.time.value / 1e6
        )
        if entry.record.sol:
            row.throughput = entry.record.sol * 1e3
        extras = {
            **entry.environment,
            **entry.facts,
            "wall_time_low": entry.time.low / 1e6,
            "wall_time_high": entry.time.high / 1e6,
            "interval": "assumed" if entry.time.assumed else None,
            "processes": len(entry.calls),
            "label": info.label,
            "commit": info.commit,
        }
        for name, value in extras.items():
            if isinstance(value, str):
                # A label from the command line may hold bytes that are not UTF-8.
                row.extras[name].string_value = value.encode(errors="backslashreplace").decode()
            elif value is not None:
                row.extras[name].double_value = value
    return message.SerializeToString(deterministic=True)
