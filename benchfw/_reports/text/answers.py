"""The sentences that end a table: a comparison's ranking, and where its kernels' differs."""

from benchfw._reports.ranking import Name, Ranking, reversal
from benchfw._results.records import Verdict


def disagreement(plain: Ranking, kernel: Ranking, name: Name) -> str | None:
    """A sentence if what happens around the kernels changes the order of the sides."""
    if found := reversal(plain, kernel):
        loop, alone = (
            "as fast as" if each is Verdict.SAME else f"{each} than"
            for each in (found.loop, found.alone)
        )
        return (
            f"{found.cause}: {name(found.record)} is {loop} {name(found.over)} in a loop, "
            f"and its kernel is {alone} the other's."
        )
    if plain.best.case.key in (record.case.key for record in kernel.records[1:]):
        return "The two rankings start differently, but by no more than noise could explain."
    return None
