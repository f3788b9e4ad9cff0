"""Grids, sentences and answers in their order: for a terminal, and for a pull request."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchfw._reports import escape
from benchfw._reports.answers.question import Answer, Question, sentences
from benchfw._reports.text.glossary import glossary
from benchfw._reports.text.grid import Code, Grid, wrap

#: A list is of sentences.
Block = Grid | Sequence[str]
_Lines = list[str]


@dataclass(frozen=True)
class Detail:
    """What Markdown folds away. On a terminal it stands where it is."""

    block: Block


Part = Block | Detail


def document(
    parts: Sequence[Part],
    markdown: bool,
    questions: Sequence[Question] = (),
    warnings: Sequence[str] = (),
) -> str:
    """A reader of Markdown starts at the top, and the eye on a terminal is at the bottom."""
    blocks = [part.block if isinstance(part, Detail) else part for part in parts]
    said = {sentence for block in blocks if not isinstance(block, Grid) for sentence in block}
    asked = [question for question in questions if not question.is_supporting]
    supporting = [question for question in questions if question.is_supporting]
    terms = glossary(_grids(blocks))
    if not markdown:
        lines = [*map(_text, [*blocks, terms])]
        lines += [each for question in supporting for each in _question_text(question, said)]
        lines.append(_text(warnings))
        lines += [each for question in reversed(asked) for each in _question_text(question, said)]
        return _joined(lines)
    shown = [part for part in parts if not isinstance(part, Detail)]
    shown_terms = glossary(_grids(shown))
    lines = [each for question in asked for each in _question_markdown(question, said)]
    lines.append([f"> {item}" for item in _markdown(warnings)])
    lines += [*map(_markdown, shown), _paragraph(shown_terms)]
    folded = [each for question in supporting for each in _question_markdown(question, said)]
    folded += (_markdown(part.block) for part in parts if isinstance(part, Detail))
    folded.append(_paragraph([term for term in terms if term not in shown_terms]))
    if any(folded):
        lines += [["<details><summary>Details</summary>"], *folded, ["</details>"]]
    return _joined(lines)


def _grids(blocks: Iterable[Block]) -> list[Grid]:
    return [block for block in blocks if isinstance(block, Grid)]


def _joined(paragraphs: Iterable[_Lines]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _text(block: Block) -> _Lines:
    if isinstance(block, Grid):
        return block.text()
    return [line for sentence in block for line in wrap(sentence)]


def _markdown(block: Block) -> _Lines:
    if isinstance(block, Grid):
        return block.markdown()
    return [f"- {escape.markdown(sentence)}" for sentence in block]


def _paragraph(said: Sequence[str]) -> _Lines:
    return [escape.markdown(" ".join(said))] if said else []


def _title(question: Question) -> list[str]:
    """None where the first answer says as much, or is the only one to what the run asked."""
    first, *rest = question.answers
    if first.subject.startswith(question.title) or not (rest or question.is_supporting):
        return []
    return [f"{question.title}:"]


def _headline(answer: Answer) -> str:
    return ": ".join(filter(None, [answer.subject, answer.headline])) + "."


def _notes(question: Question, said: set[str]) -> list[str]:
    return [note for note in question.notes if note not in said]


def _question_text(question: Question, said: set[str]) -> Iterator[_Lines]:
    lines = _text(_title(question))
    for answer in question.answers:
        lines += wrap(sentences(_headline(answer), "" if question.repeats_table else answer.text))
        lines += [line for but in answer.buts for line in wrap(but, indent="  ")]
        if answer.code:
            yield [*lines, *Code(answer.code).text()]
            lines = []
    yield [*lines, *_text(_notes(question, said))]


def _question_markdown(question: Question, said: set[str]) -> Iterator[_Lines]:
    """What the run asked stands in bold, and what supports it in a list."""
    yield _paragraph(_title(question))
    lines: _Lines = []
    for answer in question.answers:
        headline = escape.markdown(_headline(answer))
        text = "" if question.repeats_table else escape.markdown(answer.text)
        if question.is_supporting:
            lines += [f"- {sentences(headline, text)}", *(f"  {x}" for x in _markdown(answer.buts))]
        else:
            yield [sentences(f"**{headline}**", text)]
            yield _markdown(answer.buts)
        if answer.code:
            yield from (lines, Code(answer.code).markdown())
            lines = []
    yield from (lines, _paragraph(_notes(question, said)))
