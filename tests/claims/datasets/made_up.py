"""Made-up files in the publishers' layouts."""

import csv
import json

CONTEXT = "The museum closed. The ferry leaves at nine. The long bridge opened on the river."


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_csv(path, header, rows, encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def trial_row(trial, reader, claim, fixations, *, context=CONTEXT, verdict=True, truth=True):
    """A row of IITB-HGC. `fixations` are (word id, milliseconds); 'Claim:' is word 1."""
    shown = f"Claim: {claim} Context: {context}".split()
    label = {True: "hallucinated", False: "non_hallucinated"}
    return {
        "trial_id": trial,
        "participant_id": reader,
        "text": f"Claim: {claim}↵↵Context: {context}",
        "fixation_seqs": str(list(range(1, len(fixations) + 1))),
        "fixation_word_ids": str([str(word) for word, _ in fixations]),
        "fixation_word_texts": str(["." if word == "." else shown[word - 1] for word, _ in fixations]),
        "fixation_durations": str([time for _, time in fixations]),
        "annotator_labels": label[verdict],
        "true_labels": label[truth],
    }
