"""The real tables, from downloads to results, on made-up inputs.

Stand-ins take the place of training. `--whole-flow` trains every run instead, tiny, for two steps.
"""

import json
import pkgutil
import re

import pytest

import hallu_jax
from hallu_jax import registry
from hallu_jax.claims import written
from hallu_jax.claims.baselines.lexical import word_count
from hallu_jax.claims.spans.combine import combine
from hallu_jax.cli.main import main
from hallu_jax.experiments import catalogue, plan
from hallu_jax.experiments.inputs import Published
from hallu_jax.experiments.plan import Prepared, Training
from hallu_jax.experiments.recipes import read_rows
from hallu_jax.experiments.tables import gaze, ragtruth
from hallu_jax.io.model_folder import ModelFolder, save_model_folder
from hallu_jax.navigation.baselines.detectors import every_word, random_words
from hallu_jax.training.config import load_config
from tests.claims.spans.networks import tiny_folder
from tests.claims.synthesis.articles import needs_english
from tests.experiments import made_up
from tests.navigation.followers import tiny_follower
from tests.tiny import tiny_component

TINY = {"num_steps": 2, "batch_size": 2, "num_devices": 1, "data.buckets": 1}
WORDS = {"inputs.caption_encoder": "", "inputs.tokenizer": "", "init_from": "", "model.vocab_size": 200}


def tiny_config(name, flags=()):
    """The made-up sets are smaller than a config's slices, and word saliency starts from no encoder."""
    config = load_config(name, flags)
    for split in ("train", "dev"):
        config.data[split] = [re.sub(r"\[:\d+\]$", "", source) for source in config.data[split]]
    config.init_from *= config.task != "word_saliency"
    return config


@pytest.fixture
def reproduce(request, tmp_path, server, monkeypatch):
    """Gives a table's results, as each title's rows by their first cell."""
    monkeypatch.setattr(plan, "load_config", tiny_config)
    monkeypatch.setattr(Published, "matches", lambda *_: True)
    monkeypatch.setattr(written, "read_items", made_up.written_items)
    for name in {*gaze.BASELINES} - {"verbatim"}:
        monkeypatch.setitem(registry.BUILT_IN_MODELS, name, registry.BUILT_IN_MODELS["word-count"])
    builder = pkgutil.resolve_name(registry.DATASETS["r2r_pairs"])
    monkeypatch.setattr(builder, "defaults", builder.defaults | {"pairs": 64, "val_pairs": 8})
    made_up.write_claims(server.folder)
    made_up.write_navigation(tmp_path / "data")
    make, is_whole = plan.Workspace.make, request.config.getoption("--whole-flow")

    def reproduce(name, stand_in=None, **settings):
        def pretend(self, step):
            if isinstance(step, Training):
                save_model_folder(
                    stand_in[step.name] if isinstance(stand_in, dict) else stand_in, self.path(step)
                )
            elif not isinstance(step, Prepared) or name == "ragtruth-retrained":
                make(self, step)

        monkeypatch.setattr(plan.Workspace, "make", make if is_whole else pretend)
        flags = [f"--config.{key}={value}" for key, value in (TINY | settings).items() if stand_in]
        assert main(["reproduce", name, f"--data={tmp_path}/data", f"--runs={tmp_path}/runs", *flags]) == 0
        tables = json.loads((tmp_path / "runs/cpu" / name / "results.json").read_text())["tables"]
        return {each["title"]: {next(iter(row.values())): row for row in each["rows"]} for each in tables}

    return reproduce


@pytest.fixture
def encoder(tmp_path):
    save_model_folder(
        ModelFolder("encoder", {"encoder": tiny_component("deberta", layers=2)}), tmp_path / "encoder"
    )
    return tmp_path / "encoder"


@needs_english
def test_the_gaze_table_has_every_row_of_the_paper(reproduce, encoder):
    rows = reproduce("gaze-table-2", word_count(), init_from=encoder)["FactCC test"]
    assert {row["Paper"] for row in rows.values()} == {*gaze.QUOTED.values(), 0.871, 0.864, 0.695, None}
    assert (len(rows["GAB"]["By seed"]), rows["GAB"]["Paper, recomputed"]) == (3, 0.555)
    assert rows["verbatim"]["Balanced accuracy"]["value"] == 0.75


@needs_english
def test_the_deep_gaze_models_are_compared_with_each_other_and_a_string_match(reproduce, encoder):
    assert [*reproduce("gaze-bert-base", word_count(), init_from=encoder)["Paired differences"]] == [
        "GAB",
        "verbatim",
    ]


@needs_english
def test_the_navigation_tables(reproduce):
    tables = reproduce("navigation-table-1", random_words(), **WORDS)
    assert [title.partition(":")[0] for title in tables] == ["Table 1", "Table 2", "Table 5"]
    test = tables["Table 1: test"]
    assert test["T5 (paper: T5-small)"]["Paper F1 / P / R"] == {"f1": 33.9, "precision": 26.5, "recall": 46.7}
    assert test["Flag every word"]["Recall"]["value"] == 100


@needs_english
def test_each_effect_of_figure_2_is_the_difference_of_its_two_rows(reproduce):
    names = [step.name for step in catalogue.experiment("navigation-figure-2", "cpu").steps]
    stand_ins = {name: every_word() if "scratch" in name else random_words() for name in names}
    rows, effects = reproduce("navigation-figure-2", stand_ins, **WORDS).values()
    first, second = (
        rows[f"{start}, likelihood"]["AUC"]["value"] for start in ("Pre-trained", "From scratch")
    )
    assert first != second
    assert effects["Pre-training, under likelihood"]["AUC"]["value"] == pytest.approx(first - second)
    assert rows["Pre-trained, contrastive"]["Paper F1"] == 44.9


@needs_english
def test_the_one_pass_tables(reproduce):
    words = reproduce("one-pass", random_words(), **WORDS, **{"data.copies": 1})["Words"]
    assert words["The paper's Airbert, with image features (quoted)"]["F1"] == 0.449
    assert sum(words["Ours, by seed"]["F1"]) / 3 == pytest.approx(words["Ours"]["F1"]["value"])


def test_the_follower_table(reproduce):
    rows = reproduce("follower", tiny_follower(), **WORDS)["R2R val_unseen"]
    assert [*rows][2:6] == ["Seed 2", "Without views", "Without the instruction", "Random walker"]
    assert 0 < rows["Seed 0"]["nDTW, %"]["value"] <= 100


def test_ragtruth_is_reported_by_task_and_says_what_differs(reproduce, capsys):
    tables = reproduce("ragtruth")
    assert tables["RAGTruth test: All"]["Flagging everything"]["F1 of answers"]["value"] == 50
    assert tables["RAGTruth test: Summaries"]["LettuceDetect-large (quoted)"]["F1 of answers"] == 59.7
    assert "has 9 rows, where 2,700 are expected" in capsys.readouterr().out


@needs_english
def test_the_default_is_trained_on_every_set_and_on_no_test_document(reproduce, tmp_path, monkeypatch):
    def combine_two(wide, close, files, rows):
        """Most of the made-up development sets are too small to hold both labels."""
        assert {"dev_ragtruth.jsonl", "dev_written.jsonl"} < {file.name for file in files}
        return combine(wide, close, [file for file in files if file.stem in ("dev_factcc", "dev_wice")], rows)

    monkeypatch.setattr(ragtruth, "combine", combine_two)
    nli = tiny_component("deberta", layers=2, labels=("entailment", "other"), max_positions=64)
    save_model_folder(close := ModelFolder("encoder", {"encoder": nli}), tmp_path / "nli")
    stand_ins = {"saliency": word_count(), "wide_reader": tiny_folder(), "close_reader": close}
    settings = {"init_from": tmp_path / "nli", "model.frozen_layers": 1, "adapter_rank": 0}
    assert "retrained" in reproduce("ragtruth-retrained", stand_ins, **settings)["RAGTruth test: QA"]
    folder = tmp_path / "runs/cpu/ragtruth-retrained"
    joined = hallu_jax.load(folder / "model")
    assert (len(joined.folder.components), joined.threshold) == (2, 0.5)
    assert joined.folder.settings["layer"]
    rows = read_rows(folder / "answers/train.jsonl")
    assert {row["task"] for row in rows} == {
        *("ragtruth", "records", "llm_records", "llm_tables", "summedits", "ragbench", "diasumfact"),
        *("defacto", "fool_me_twice", "infotabs", "factcheck_gpt", "synthetic_news"),
        *("written", "verbatim", "empty_contexts"),
    }  # The made-up CG2C is all in its development sample.
    assert not [row for row in rows if "test" in str(row["context"])]


@pytest.mark.parametrize("size", catalogue.SIZES)
@pytest.mark.parametrize("name", catalogue.TABLES)
def test_each_run_has_a_config_whose_data_is_made_before_it(name, size, tmp_path):
    folder, made = plan.Workspace(tmp_path, tmp_path, tmp_path), {}
    for step in catalogue.experiment(name, size).steps:
        assert made.setdefault(step.name, step) is step
        if isinstance(step, Training):
            config = folder.config(step)
            for source in config.data.train + config.data.dev:
                assert source.startswith(str(tmp_path)) or made[source.partition(":")[0]] in step.needs


def test_both_readers_train_on_the_mix(tmp_path):
    folder = plan.Workspace(tmp_path, tmp_path, tmp_path)
    runs = {step.name: step for step in catalogue.experiment("ragtruth-retrained", "cpu").steps}
    for name in ("wide_reader", "close_reader"):
        data = folder.config(runs[name]).data
        assert data.train + data.dev == [f"{tmp_path}/answers/train.jsonl", f"{tmp_path}/answers/dev.jsonl"]
