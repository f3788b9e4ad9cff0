import pytest
from command import benchfw
from hypothesis import given
from hypothesis import strategies as st
from repositories import Repository, kernel

from benchfw._results.bisection import Mark, narrow

FAST, SLOW = 3, 12


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


def bisect(repository, good, *flags, bad="main"):
    flags = ["--load=bench.py", "--mode=fwd", "--engine=numpy", "--least-effect=20%", *flags]
    return benchfw("bisect", good, bad, *flags, "--output=json", cwd=repository.root)


@given(st.integers(1, 64), st.sets(st.integers(1, 63), max_size=10))
def test_the_search_closes_in_on_the_first_bad_place(first, broken):
    def judge(place):
        return Mark.SKIPPED if place in broken else Mark.BAD if place >= first else Mark.GOOD

    marks = {0: Mark.GOOD, 64: Mark.BAD}
    good, bad = narrow(marks, judge)
    assert good < first <= bad and {*range(good + 1, bad)} <= broken
    assert sum(mark is not Mark.SKIPPED for mark in marks.values()) <= 2 + 6 + len(broken)


def test_it_finds_the_first_slow_commit(repository):
    commits = [repository.commit(kernel(ms)) for ms in (FAST, FAST, SLOW, SLOW)]
    done = bisect(repository, commits[0])
    last = done.rows[-1]
    assert (done.status, last["outcome"], last["commit"]) == (0, "slower", commits[2]), done.stdout


@pytest.mark.full
def test_it_steps_round_commits_that_do_not_build_or_run(repository):
    texts = [kernel(FAST), "(", {"broken": ""}, kernel(FAST), kernel(SLOW)]
    commits = [repository.commit(text) for text in texts[:3]]
    (repository.root / "broken").unlink()
    commits += [repository.commit(text) for text in texts[3:]]
    done = bisect(repository, commits[0], "--build=test ! -e broken")
    assert (done.status, done.rows[-1]["commit"]) == (0, commits[4]), done.stdout
    skipped = next(row for row in done.rows if row.get("tested") == commits[2])
    assert skipped["mark"] == "skipped" and "build" in skipped["reason"]
    assert (done.rows[-2]["tested"], done.rows[-2]["against"]) == (commits[4], commits[3])


def test_it_finds_the_first_wrong_commit_inside_a_merged_branch(repository):
    good = repository.commit(kernel())
    repository.git("switch", "--quiet", "--create", "topic")
    repository.commit({"a": ""})
    wrong = repository.commit(kernel(factor=3), "Triple it")
    repository.commit({"b": ""})
    repository.git("switch", "--quiet", "main")
    repository.commit({"c": ""})
    repository.git("merge", "--quiet", "--no-edit", "topic")
    last = bisect(repository, good).rows[-1]
    assert (last["outcome"], last["commit"]) == ("wrong", wrong) and "Triple it" in last["summary"]


def test_a_culprit_among_broken_commits_is_not_guessed(repository):
    commits = [repository.commit(text) for text in (kernel(), "(", kernel(factor=3))]
    done = bisect(repository, commits[0])
    last = done.rows[-1]
    assert (done.status, last["commit"], last["candidates"]) == (1, None, commits[1:])


@pytest.mark.full
def test_a_loss_that_is_spread_blames_no_commit(repository):
    commits = [repository.commit(kernel(ms)) for ms in (3, 5, 8, 14, 24)]
    last = bisect(repository, commits[0]).rows[-1]
    assert (last["outcome"], last["commit"]) == ("spread", None), last


def test_ends_that_do_not_differ_are_not_bisected(repository):
    commits = [repository.commit(kernel(ms)) for ms in (SLOW, 50, FAST)]
    done = bisect(repository, commits[0])
    assert (done.status, [row["outcome"] for row in done.rows]) == (1, ["no-loss"])
    backwards = bisect(repository, "main", bad=commits[0])
    assert backwards.status == 2 and "no ancestor" in backwards.stderr


@pytest.mark.full
def test_the_uncommitted_changes_can_be_to_blame(repository):
    good, _ = repository.commit(kernel()), repository.commit()
    repository.write(kernel(factor=3))
    done = benchfw("bisect", good, ".", "--load=bench.py", "--mode=fwd", cwd=repository.root)
    assert done.status == 0 and "first wrong commit is . (the uncommitted changes)" in done.stdout
