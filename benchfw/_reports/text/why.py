"""`--why` as text: for each case its cause, the remedies that are faster, and the others."""

from benchfw._reports import why
from benchfw._reports.text.grid import Code, Part
from benchfw._results.records import Run


def parts(run: Run) -> list[Part]:
    findings, found = why.findings(run), list[Part]()
    for finding in findings:
        found.append([f"Why {finding.subject}: {finding.headline}.", *finding.details()])
        for number, gain in enumerate(finding.gains, 1):
            title = f"Remedy {number}, {gain.name}: {gain.headline}. {gain.details}"
            found.append(Code(title, gain.record.code))
        found.append([f"{heading}: {text}." for heading, text in finding.the_rest()])
    if any(finding.gains for finding in findings):
        found.append([why.NAMES])
    return found
