"""The nine-engine comparison at an ordinary size: its answers, and its cost."""

import argparse

from _measuring import benchfw, benchfw_in, unpacked, verdict

COMMAND = ("--engine=all", "--mode=both", "normalization", "--set", "N=8")


def answers() -> float:
    rows, seconds = benchfw(*COMMAND)
    compared = [row for row in rows if row["ratio"]]
    far = [row for row in compared if not 1 / 1.25 <= (row["kernel_ratio"] or 0) <= 1.25]
    unclear = sum(row["kernel_verdict"] not in ("faster", "slower") for row in far)
    print(f"kernel ratios beyond 1.25: {unclear} of {len(far)} unclear: {verdict(not unclear)}")
    for key in ("verdict", "kernel_verdict"):
        print(
            f"  {key}: {sum(row[key] == 'unclear' for row in compared)} of {len(compared)} unclear"
        )
    script = [row["kernel_ratio"] for row in compared if row["engine"] == "pt-script"]
    met = all(0.9 <= ratio <= 1.1 for ratio in script)
    print(f"pt-script over pt on the kernel: {[round(r, 2) for r in script]}: {verdict(met)}")
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="0f90d21", metavar="REVISION")
    parser.add_argument("--turns", type=int, default=2)
    args = parser.parse_args()
    # Inductor's own disk cache is warm from the second run of this script on.
    with unpacked(args.against) as folder:
        times = [(answers(), benchfw_in(folder, *COMMAND)[1]) for _ in range(args.turns)]
    ours, theirs = (sum(side) / args.turns for side in zip(*times, strict=True))
    print(
        f"{ours:.0f} s against {theirs:.0f} s, ratio {ours / theirs:.2f}: {verdict(ours <= theirs)}"
    )
