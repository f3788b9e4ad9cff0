"""docs/kernel-recipe.md, as it stands there but at a small size."""

import shutil
import subprocess

import pytest
from command import benchfw
from recipes import DOCS, commands
from repositories import Repository
from watching import watched


@pytest.mark.full
def test_from_the_check_through_the_race_to_the_gate(tmp_path):
    repository = Repository(tmp_path)
    shutil.copytree(DOCS.parent / "examples" / "kernel", tmp_path, dirs_exist_ok=True)
    repository.commit()
    subprocess.run(["./build.sh"], cwd=tmp_path, check=True)
    check, watch, race, gate = commands((DOCS / "kernel-recipe.md").read_text())

    def run(arguments, *more):
        return benchfw(*arguments, "--set=N=48", "--output=json", *more, cwd=tmp_path)

    assert [row["check"] for row in run(check).rows] == ["passed"] * 4

    watch[watch.index("N=512")] = "N=48"  # A second --set would add a size.
    (first,) = watched(tmp_path, [*watch, "--budget=0", "--output=json"])
    assert [row["check"] for row in first.rows] == ["passed"] * 2 and "--watch" in watch

    baseline, *values = run(race, "--budget=0").rows
    (best,) = (row for row in values if row["best"])
    assert (baseline["benchmark"], len(values), best["check"]) == ("pytorch", 7, "passed")
    assert best["comparison"]["baseline"] == baseline["key"]

    assert run(gate, "--budget=0", "--fail-above=900%").status == 0
    source = (tmp_path / "kernel.cpp").read_text()
    repository.write({"kernel.cpp": source.replace("2 * x[in]", "x[in]")})
    done = run(gate, "--budget=0")
    assert (done.status, [row["status"] for row in done.rows]) == (3, ["ok", "mismatch"])
    assert "gradient" in done.rows[1]["reason"]
