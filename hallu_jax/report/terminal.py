"""Shows results in the terminal. Users' text is never markup, and colour is never the only sign."""

import io
import re
import sys

from rich.console import Console
from rich.text import Text

from hallu_jax.io.output import as_text
from hallu_jax.results import Evidence, Result, Sentence, Word, phrases

# Control characters could drive the terminal, and direction overrides could reorder what it shows.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_SALIENT = 5


class _Console(Console):
    """A console that leaves a closed pipe to the command. Rich would exit with the 1 of unscored rows."""

    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError


def plain_console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):  # Its encoding may lack some of the user's characters.
        stream.reconfigure(errors="backslashreplace")
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # A file has no edge at which to squeeze a table.
    return console


def printable(text: str) -> str:
    """Returns the text with unsafe characters replaced one for one, so that offsets still hold."""
    return _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", re.sub(r"\s", " ", text))


def row_name(result: Result) -> str:
    item = "" if result.item is None else f", item {result.item}"
    return f"row {result.row}{item}" + (f" (id {as_text(result.id)})" if as_text(result.id) else "")


def result_view(result: Result, *, all_evidence: bool = False) -> Text:
    name = printable(row_name(result))
    if result.status == "error":
        lines = [Text.assemble(("NOT SCORED", "bold yellow"), f"  {name}: {printable(result.error or '')}")]
    else:
        verdict = ("HALLUCINATED", "bold red") if result.hallucinated else ("ok", "green")
        heading = Text.assemble(verdict, f"  {result.p_hallucinated:.2f}  ", (name, "dim"))
        heading.append("  abstained" if result.abstained else "", "cyan")
        lines = [heading, *_body(result, all_evidence)]
    warnings = [Text(f"    warning: {printable(warning)}", "yellow") for warning in result.warnings]
    return Text("\n").join([*lines, *warnings, Text()])


def _body(result: Result, all_evidence: bool) -> list[Text]:
    lines = [Text(f"  Q: {printable(result.question)}", "dim")] if result.question else []
    sentences = result.sentences or ()
    if sentences and (result.hallucinated or all_evidence or any(s.hallucinated for s in sentences)):
        return lines + [line for each in sentences for line in _sentence_lines(result, each, all_evidence)]
    return lines + _text_lines(result, 0, len(result.text))


def _sentence_lines(result: Result, sentence: Sentence, all_evidence: bool) -> list[Text]:
    lines = _text_lines(result, sentence.start, sentence.end)
    if not (sentence.checkable or sentence.hallucinated):
        lines[0].append("  (asserts nothing)", "dim")
    elif len(result.sentences or ()) > 1:
        note = "flagged, " if sentence.hallucinated else ""
        lines[0].append(f"  ({note}{sentence.p_hallucinated:.2f})", "dim")
    if sentence.hallucinated and len(lines) == 1:
        lines[0].stylize("red")
    if sentence.hallucinated or all_evidence:
        lines += [_detail(_evidence_title(result, span), span.text) for span in sentence.evidence]
    return lines


def _evidence_title(result: Result, evidence: Evidence) -> str:
    if evidence.passage is None:
        return "evidence"
    return f"evidence, passage {evidence.passage + 1} of {len(result.passages)}"


def _text_lines(result: Result, start: int, end: int) -> list[Text]:
    words = [word for word in phrases(result) if start <= word.start < end]
    flagged = [word for word in words if word.hallucinated]
    text = Text(printable(result.text[start:end]))
    for word in flagged:
        text.stylize("bold underline red", word.start - start, word.end - start)
    lines = [Text("  ") + text]
    if flagged:
        lines.append(_detail("flagged", ", ".join(map(_word_note, flagged))))
    if salient := sorted((w for w in words if w.saliency is not None), key=lambda w: -(w.saliency or 0)):
        lines.append(_detail("the model looks at", ", ".join(w.text for w in salient[:_MOST_SALIENT])))
    return lines


def _word_note(word: Word) -> str:
    facts = ", ".join(filter(None, [word.type, f"{word.p_hallucinated or 0:.2f}"]))
    advice: str = word.kind or ""
    if word.kind == "replace" and word.suggestions:
        advice += f" with {' / '.join(word.suggestions)}"
    return f"{word.text} ({facts}{advice and f'; {advice}'})"


def _detail(title: str, text: str) -> Text:
    return Text.assemble((f"    {title}: ", "dim"), printable(text))
