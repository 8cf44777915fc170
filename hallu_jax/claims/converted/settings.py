"""What the folder of a converted token classifier holds beside its network."""

from dataclasses import dataclass

from pydantic import PositiveInt

KIND, CLASSIFIER = "claim_tokens", "classifier"
FULL_PROMPT = "full_prompt"  # The column with all that the answer's writer was given, its context included.


@dataclass(frozen=True, kw_only=True)
class TokenSettings:
    """The templates of the first text of a pair, whose second is the answer, and how tokens are scored."""

    supported_label: str
    template: str  # Of a row without a question.
    question_template: str
    passage_template: str
    max_length: PositiveInt
    # Whether passages that do not fit together are read in groups, of which a token's worst counts.
    group_passages: bool = False
    word_threshold: float = 0.5  # A flagged sentence lists the words that reach it, and always its worst.
    aggregation: str = "max"
