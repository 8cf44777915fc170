from hallu_jax.evaluation.leakage import NearCopies

ARTICLE = " ".join(f"Ferry {number} leaves from pier {number + 100}." for number in range(40))
CLAIM = "The old ferry to the island leaves from the north pier at nine each morning."


def test_case_punctuation_a_changed_word_and_a_long_excerpt_are_still_copies():
    held_out = NearCopies([ARTICLE, CLAIM])
    assert CLAIM.upper().replace(" ", " - ") in held_out
    assert CLAIM.replace("nine", "noon") in held_out
    assert ARTICLE[100:500] in held_out
    assert "The old ferry" not in held_out
    assert "The new bus to the island leaves from the south gate at ten." not in held_out
