"""Every input of the CPU tables, made up, in its publisher's layout and at its place in a data folder."""

import csv
import hashlib
import io
import json
import shutil
import tarfile
import zipfile
import zlib

import pyarrow
import pyarrow.parquet

from hallu_jax.claims import written
from hallu_jax.experiments import mix_sources, sources
from tests.claims.datasets.made_up import write_csv, write_lines
from tests.claims.synthesis.articles import TEXTS
from tests.navigation.scenes import BUILDING, CAPTIONS, CONNECTIVITY, ROUTE

SPANS = ROUTE | {
    "original_instr": "pass the bed and turn left . stop by the couch .",
    "id2label": {"2": -1, "4-5": 0, "10": 1},
    "id2gold_alternative": {"2": "REMOVE", "4-5": "turn right", "10": "couch"},
}
MARK = {"type": 1, "start": 4, "text": "ferry"}
TRUE_OF_TABLES = ("It is a ferry.", 'It is called "Señora".', "It sails daily.")
FALSE_OF_TABLES = ("It is a bus.", "It is popular.")
GREETING = "Hello there!"


def document(name):
    """No two are near-copies."""
    return f"The ferry {name} leaves pier {zlib.crc32(name.encode())} at nine."


def claims(name):
    """A copy, a faithful rewording and a hallucination, each with its document and whether it is wrong."""
    return [
        (text, document(name), "noon" in text)
        for text in (document(name), "It leaves at nine.", "The ferry leaves at noon.")
    ]


def story_name(address):
    return hashlib.sha1(address.encode()).hexdigest()


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def places(folder, *inputs):
    paths = [folder / item.path for item in inputs]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    return paths


def write_news(folder):
    stories, addresses, annotated, test = places(
        folder, *sources.ARTICLES.sources, sources.FACTCC_VAL.sources[0], sources.FACTCC_TEST
    )
    texts = {f"train{n}": f"{TEXTS[n % 2]}\n\nIt was report {n}." for n in range(12)}
    texts |= {"train-empty": "", "val": document("val"), "test": document("test")}
    ending = "\n\n@highlight\n\nA ferry hit a rock\n\n@highlight\n\nNobody died"
    write_tar(
        stories, {f"./cnn/stories/{story_name(name)}.story": text + ending for name, text in texts.items()}
    )
    addresses.write_text("\n".join(name for name in texts if name.startswith("train")))
    label = {False: "CORRECT", True: "INCORRECT"}
    val = [
        {"claim": claim, "label": int(not wrong), "document": text, "dataset": "factcc"}
        for name in ("val", "test")
        for claim, text, wrong in claims(name)
    ]
    write_lines(annotated, val)
    write_csv(
        test, "claim text label", [[claim, text, label[wrong]] for claim, text, wrong in claims("test")]
    )


def write_gaze(folder):
    provo, material, *readers = places(folder, sources.PROVO, *sources.GECO.sources)
    words = [
        (text, at, word) for text in range(10) for at, word in enumerate(document(f"n{text}").split(), 2)
    ]
    write_csv(
        provo, "sentence_id word_id word TRT", [[text, at, word, len(word)] for text, at, word in words]
    )
    write_csv(material, "WORD_ID WORD", [[f"1-{text}-{at}", word] for text, at, word in words])
    for reader in readers:
        rows = [[text, f"1-{text}-{at}", word.lower(), 40 * len(word)] for text, at, word in words]
        write_csv(reader, "sentence_id word_id_orig word TRT", rows)


def write_ragtruth(folder):
    responses, source_info = places(folder, *mix_sources.RAGTRUTH_TEST.sources)
    sources, rows = [], []
    for split in ("train", "test"):
        for task in ("QA", "Summary", "Data2txt"):
            name = f"{split}{task}"
            info = {"QA": {"question": "When?", "passages": document(name)}, "Data2txt": {name: "nine"}}
            sources.append(
                {"source_id": name, "task_type": task, "source_info": info.get(task, document(name))}
            )
            rows += [
                {
                    "source_id": name,
                    "split": split,
                    "response": claim,
                    "labels": [{"start": 20, "end": 24}] * wrong,
                }
                for claim, _, wrong in claims(name)
            ]
    write_lines(responses, rows)
    write_lines(source_info, sources)


def write_mix_sets(folder):
    """Needs `write_news` and `write_ragtruth` too."""
    sets = mix_sources.MIX_SETS | mix_sources.MIX_TESTS

    def write(name, row, documents=None):
        (path, *_) = places(folder, *getattr(sets[name], "sources", [sets[name]]))
        write_lines(path, [row(*each) for each in claims(documents or name)])

    for name in ("wice_dev", "wice_test"):
        write(
            name,
            lambda c, d, w: {"claim": c, "evidence": [d, "End."], "label": "partially_" * w + "supported"},
        )
    # Only the documents that are held out as tests have "test" in their text.
    for name, documents in {"defacto": None, "defacto_train": None, "defacto_test": "xsum"}.items():
        write(
            name,
            lambda c, d, w: {
                "candidate": c,
                "article": d,
                "has_error": w,
                "feedback": {"summary": c.replace("noon", "nine")},
            },
            documents,
        )
    write(
        "factcheck_gpt",
        lambda c, d, w: {"claim": c, "evidence": d, "stance": "refute" if w else "completely-support"},
    )
    write("cg2c", lambda c, d, w: {"text_a": d, "text_b": [c], "orig_label": str(1 - w)})
    for name, documents in {"fool_me_twice": None, "fm2_test": "wiki"}.items():
        write(
            name,
            lambda c, d, w: {
                "text": c,
                "wikipedia_page": "Ferries",
                "gold_evidence": [{"text": d}],
                "retrieved_evidence": [{"text": "End."}],
                "label": "REFUTES" if w else "SUPPORTS",
            },
            documents,
        )
    write(
        "qags",
        lambda c, d, w: {
            "article": d,
            "summary_sentences": [{"sentence": c, "responses": [{"response": "no" if w else "yes"}]}],
        },
    )
    write(
        "frank",
        lambda c, d, w: {
            "summary": c,
            "article": d,
            "split": "valid",
            "summary_sentences_annotations": [{"a": ["NoE"], "b": ["EntE"], "c": ["EntE" if w else "NoE"]}],
        },
    )
    for path in places(folder, *sets["summedits_dev"].sources):
        rows = [
            {"summary": claim, "doc": text, "label": 1 - wrong, "split": split}
            for split in ("evaluation", "test")
            for claim, text, wrong in claims(f"{path.stem}{split}")
        ]
        path.write_text(json.dumps(rows, indent=2))
    _write_records(*places(folder, *sets["quintd"].sources, *sets["d2t_eval"].sources))
    _write_ragbench(*places(folder, *sets["ragbench"].sources))
    _write_diasumfact(*places(folder, *sets["diasumfact"].sources))
    _write_infotabs(*places(folder, *sets["infotabs"].sources))
    _write_table_answers(*places(folder, *sets["table_answers"].sources))


def _write_ragbench(*subsets):
    """A faithful answer, one whose second sentence is not, and one that was never labelled."""
    for n, path in enumerate(subsets):
        answer = {
            "question": "When?",
            "documents": [document(f"{path.stem.partition('_')[0]}{n}"), "End."],
            "response": "It leaves. Times:\n\nnine (daily).",
            "response_sentences": [["a", "It leaves."], ["b", "Times: nine (daily)."]],
        }
        rows = [
            answer | {"adherence_score": score, "unsupported_response_sentence_keys": keys}
            for score, keys in ((True, []), (False, ["b."]), (None, None))
        ]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def _write_diasumfact(path):
    """No error; an "i" that is also in an earlier sentence and inside words; a quote that is not there."""

    def output(*errors):
        sentences = {"i asked.": ("No Error", ""), "it is nine, i guess.": errors}
        annotations = [
            {"sentence": text, "annotation": [{"error_class": kind, "error_span": words}]}
            for text, (kind, words) in sentences.items()
        ]
        return {"model_prediction": " ".join(sentences), "sentence_annotations": annotations}

    outputs = {"bart": output("No Error", ""), "led": output("CorefE", "i"), "t5": output("EntE", "ten")}
    dialogues = {
        name: {"utterances": ["Al: Hi.", f"Bo: {document(name)}"], "query": query, "annotations": outputs}
        for name, query in {"meeting": "When?", "chat": "n/a"}.items()
    }
    path.write_text(json.dumps(dialogues, indent=4))


def _write_infotabs(path):
    """Its sentences are saved as Excel would: in Windows-1252, with quotes doubled."""
    sentences = list(zip(TRUE_OF_TABLES + FALSE_OF_TABLES, "EEECN", strict=True))
    with zipfile.ZipFile(path, "w") as archive:
        for split, tables in {"dev": range(4), "train": range(4, 8)}.items():
            text = io.StringIO()
            rows = [["GW0", f"T{n}", *sentence] for n in tables for sentence in sentences]
            csv.writer(text, "excel-tab").writerows(
                [["annotater_id", "table_id", "hypothesis", "label"], *rows]
            )
            archive.writestr(
                f"infotabs-a/data/maindata/infotabs_{split}.tsv", text.getvalue().encode("cp1252")
            )
        archive.writestr("infotabs-a/data/reasoning/infotabs_dev.tsv", "other\tcolumns\n1\t2")
        for n in range(8):
            table = {"title": [f"Señora {n}"], "Piers": [f"p{n}", f"q{n}"]}
            archive.writestr(f"infotabs-a/data/tables/json/T{n}.json", json.dumps(table))


def _write_table_answers(tables, *outputs):
    row = {"feta_id": 7, "page_title": "Señora", "section_title": "Times", "question": "When? "}
    tables.write_text(json.dumps({"0": row | {"table": [["Pier", "Time"], ["2", "nine"]]}}, indent=4))
    for path, answer in zip(
        outputs, ["At nine.", " At nine.", "", "At noon.", "Soon.", "Soon."], strict=True
    ):
        path.write_text(json.dumps({"7": answer}, indent=4))


def written_items(name):
    """Stands in for `written.read_items`. Its labels are those of some of the made-up answers."""
    labels = [
        ({"claim": "It leaves at noon."}, [[13, 17]]),
        ({"claim": "At nine.", "question": "When? "}, []),
        ({"claim": "At noon.", "question": "When? "}, [[3, 7]]),
    ]
    items = [
        {
            "brief": f"brief-{n}",
            "context": [document(f"first{n}"), document(f"second{n}")],
            "question": f"When does ferry {n} leave?",
            "answer": f"{GREETING} It leaves at nine.",
            "wrong": [["at nine", "at noon"]],
            "right": [["leaves", "sails"]],
            "asides": [GREETING],
        }
        for n in range(30)
    ]
    spans = [{"digest": written.digest(row), "spans": spans} for row, spans in labels]
    test = [{"claim": "It leaves.", "context": [document("written")]}]
    return {"training": items, "labels": spans, "test": test}[name]


def _write_records(quintd, labels, records, *outputs):
    text = "The ferry leaves at nine."
    marks = [[MARK, MARK | {"type": 3, "start": 0, "text": "The"}], [MARK | {"start": 5}], []]
    with zipfile.ZipFile(quintd, "w") as archive:
        generated = [{"in": f"Data:\n```\n{document(f'q{n}')}\n```\nWrite.", "out": text} for n in range(3)]
        output = {"dataset": "wikidata", "model": "zephyr", "generated": generated}
        archive.writestr(
            "quintd-a/data/quintd-1/outputs/test/wikidata/default/zephyr.json", json.dumps(output)
        )
        generated = [{"in": f"```\n{document('record')}\n```", "out": "It leaves at noon."}]
        archive.writestr(
            "quintd-a/data/quintd-1/outputs/dev/wikidata/default/zephyr.json",
            json.dumps(output | {"generated": generated}),
        )
        rows = [
            {"dataset": "wikidata", "model": "zephyr", "table_idx": n, "annotations": it}
            for n, it in enumerate(marks)
        ]
        archive.writestr("quintd-a/data/quintd-1/annotations/human/0.jsonl", lines(rows))
    records.write_text(json.dumps([{"name": "Fone", "weight": "90 g"}], indent=2))
    keys = [{"dataset": "d2t-gsmarena", "example_idx": 0, "setup_id": path.stem} for path in outputs]
    for path, key in zip(outputs, keys, strict=True):
        write_lines(path, [key | {"output": text}])
    write_lines(labels, [keys[0] | {"annotations": [MARK]}, *(key | {"annotations": []} for key in keys)])


def write_navigation(folder):
    """The example cottage, under seven names, so that some buildings can be held out."""
    graphs, captions, train, unseen, *labels = places(
        folder,
        *(sources.CONNECTIVITY, sources.CAPTIONS, sources.R2R_TRAIN, sources.R2R_VAL_UNSEEN),
        *(sources.DEV_WORDS, sources.TEST_WORDS, sources.DEV_SPANS, sources.TEST_SPANS),
    )
    scans = ["cottage", *(f"cottage{n}" for n in range(6))]
    for place, original, name in (
        (graphs, CONNECTIVITY, "{}_connectivity.json"),
        (captions, CAPTIONS, "{}.json"),
    ):
        place.mkdir()
        for scan in scans:
            shutil.copy(original / name.format("cottage"), place / name.format(scan))
    rows = json.loads((BUILDING / "train.json").read_text())
    train.write_text(json.dumps([row | {"scan": scan} for scan in scans for row in rows[:12]]))
    unseen.write_text(json.dumps(rows[12:16]))
    for path in labels[:2]:
        shutil.copy(BUILDING / "dev.json", path)
    for path in labels[2:]:
        path.write_text(
            json.dumps(
                [SPANS | {"original_instr": SPANS["original_instr"] + " stop ." * n} for n in range(6)]
            )
        )


def write_claims(folder):
    for write in (write_news, write_gaze, write_ragtruth, write_mix_sets):
        write(folder)
