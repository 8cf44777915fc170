"""Flagged words as a reader wants them: neighbours in a claim make one phrase."""

from hallu_jax.results import Result, Word


def phrases(result: Result) -> list[Word]:
    """The result's words, with each run of flagged words of a claim joined under its highest score."""
    if not result.sentences:  # Each word of an instruction has a type and a remedy of its own.
        return list(result.words)
    starts = {sentence.start for sentence in result.sentences}
    joined: list[Word] = []
    for word in result.words:
        last = joined[-1] if joined and word.start not in starts else None
        if (
            last
            and last.hallucinated
            and word.hallucinated
            and result.text[last.end : word.start] in (" ", "-")
        ):
            score = max(last.p_hallucinated or 0, word.p_hallucinated or 0)
            joined[-1] = Word(last.start, word.end, result.text[last.start : word.end], score, True)
        else:
            joined.append(word)
    return joined
