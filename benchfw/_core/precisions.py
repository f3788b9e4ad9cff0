"""The precisions that an engine can compute in, while inputs and outputs keep the case's dtype."""

NATIVE, INT8, INT8_WEIGHTS = "native", "int8", "int8-weights"
HALVES, QUANTISED = ("bfloat16", "float16"), (INT8, INT8_WEIGHTS)
LOSSY = (*HALVES, *QUANTISED)
PRECISIONS = (NATIVE, *LOSSY)
#: The least signal over error, in dB, that `--fastest` chooses by default.
USUAL_MIN_SNR = 30.0
#: No signal over error is further from 0 dB. Equal results have this.
MOST_SNR = 200.0


def bytes_per_weight(precision: str) -> int:
    return 2 if precision in HALVES else 1
