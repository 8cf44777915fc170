"""A toy task with dropout and variable lengths. This file is also its config."""

import itertools
import json
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from hallu_jax.configs.common import base_config
from hallu_jax.io.model_folder import (
    Component,
    ModelFolder,
    load_model_folder,
    model_checksum,
    save_model_folder,
)
from hallu_jax.io.model_names import named_model
from hallu_jax.models.base import ARCHITECTURES, Network
from hallu_jax.training.loop import train
from hallu_jax.training.task import Task

VOCABULARY, WIDTH = 24, 16
ARCHITECTURES["toy"] = "tests.training.toy:ToyNetwork"


@dataclass(frozen=True)
class ToyConfig:
    dropout: float


class ToyNetwork(Network):
    config_class = ToyConfig

    @nn.compact
    def __call__(self, batch, *, train=False):
        x = nn.Embed(VOCABULARY, WIDTH, dtype=self.dtype, name="words")(batch["input_ids"])
        x = nn.tanh(nn.Dense(WIDTH, dtype=self.dtype, name="hidden")(x))
        x = nn.Dropout(self.config.dropout, deterministic=not train)(x)
        mask = batch["attention_mask"][..., None]
        return nn.Dense(1, name="head")((x * mask).sum(axis=1) / mask.sum(axis=1))[:, 0].astype(jnp.float32)

    @nn.nowrap
    def example_batch(self):
        return {"input_ids": np.ones((1, 2), np.int32), "attention_mask": np.ones((1, 2), np.int32)}


class ToyExamples(list):
    """The label says whether most tokens are even."""

    def __init__(self, count, seed=0, flipped=False):
        rng = np.random.default_rng(seed)
        self.lengths = rng.integers(3, 17, count)
        for row, length in enumerate(self.lengths):
            tokens = rng.integers(0, VOCABULARY, length)
            self.append({"row": row, "tokens": tokens, "label": ((tokens % 2).mean() < 0.5) != flipped})


class ToyTask(Task):
    """A source is `COUNT`, `COUNT/SEED` or `COUNT/SEED/flipped`."""

    def __init__(self, config):
        super().__init__(config)
        self.network = ToyNetwork(ToyConfig(config.dropout), self.dtype, self.remat)

    def examples(self, source):
        numbers = source.removesuffix("/flipped").split("/")
        return ToyExamples(*map(int, numbers), flipped=source.endswith("/flipped"))

    def collate(self, examples, length):
        return {
            "input_ids": np.stack([np.pad(e["tokens"], (0, length - len(e["tokens"]))) for e in examples]),
            "attention_mask": np.stack([np.arange(length) < len(e["tokens"]) for e in examples]),
            "label": np.array([e["label"] for e in examples], np.float32),
            "row": np.array([e["row"] for e in examples]),
        }

    def loss(self, params, batch, dropout_key):
        training = dropout_key is not None
        rngs = {"dropout": dropout_key} if training else None
        logits = self.network.apply({"params": params}, batch, train=training, rngs=rngs)
        outputs = {"right": (logits > 0) == batch["label"], "row": batch["row"]}
        return optax.sigmoid_binary_cross_entropy(logits, batch["label"]), outputs

    def metrics(self, outputs):
        in_order = [output["row"] for output in outputs] == list(range(len(outputs)))
        return {
            "accuracy": np.mean([o["right"] for o in outputs]),
            "rows": len(outputs),
            "in_order": in_order,
        }

    def export(self, params, path):
        component = Component("toy", self.network.config, params)
        save_model_folder(ModelFolder("toy", {"toy": component}), path, replace=True)


class HazardTask(ToyTask):
    """For tests with real processes, steered by `TOY_*` variables."""

    def __init__(self, config):
        super().__init__(config)
        self.batches = itertools.count(1)
        if os.environ.get("TOY_KILL"):
            sys.addaudithook(_kill_at_file_operation)
        if source := os.environ.get("TOY_CONVERT"):
            print("Converted to", model_checksum(named_model(source)), flush=True)

    def collate(self, examples, length):
        if path := os.environ.get("TOY_ROWS_READ"):
            with Path(path).open("a") as file:
                file.write(f"{len(examples)}\n")
        name, _, batch = os.environ.get("TOY_SIGNAL", "").partition("@")
        if name and next(self.batches) == int(batch):
            os.kill(os.getpid(), signal.Signals[name])
        if (count := os.environ.get("TOY_SIGNAL_GROUP")) and next(self.batches) == int(count):
            os.killpg(0, signal.SIGTERM)  # Its test starts a session of its own.
        return super().collate(examples, length)


def _kill_at_file_operation(event, arguments):
    """`TOY_KILL=EVENT@TEXT` is kill -9 just before that operation on a path with that text in it."""
    name, _, text = os.environ["TOY_KILL"].partition("@")
    if event == name and text in str(arguments[0]):
        os.kill(os.getpid(), signal.SIGKILL)


def get_config(**changes):
    config = base_config()
    config.task = "tests.training.toy:HazardTask"
    config.num_steps, config.batch_size, config.num_devices = 12, 8, 1
    config.log_every, config.checkpoint_every = 1, 4
    config.data.train, config.data.buckets = "100", 2
    config.optimizer.learning_rate = 0.03
    config.update_from_flattened_dict({key.replace("__", "."): value for key, value in changes.items()})
    return config


def logged(workdir, name="loss"):
    """One metric by step, from a file that must have no step twice."""
    lines = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    steps = [line["step"] for line in lines]
    assert steps == sorted(set(steps))
    return {line["step"]: line[name] for line in lines if name in line}


def exported(workdir):
    return load_model_folder(workdir / "model").components["toy"].params


def run(workdir, task_class=ToyTask, **changes):
    """Train in this process and return the loss of each step."""
    config = get_config(**changes)
    train(task_class(config), config, workdir)
    return logged(workdir)


def assert_same(first, second, tolerance=0):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=tolerance), first, second)


def kept(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())
