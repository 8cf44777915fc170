"""Checkpoints that the real Lightning saves."""

import numpy as np
import pytest

from hallu_jax.api import convert_model
from hallu_jax.inference.model import Model
from tests.convert.pytorch_models import build, publish, torch

lightning = pytest.importorskip("lightning")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

IDS = torch.tensor([[5, *range(9, 30), 6]])


class Wrapper(lightning.LightningModule):
    def __init__(self, model, attribute, data):
        super().__init__()
        self.save_hyperparameters(ignore="model")
        setattr(self, attribute, model)
        self.loss_fn = torch.nn.CrossEntropyLoss(torch.tensor([1.0, 3.0]))

    def training_step(self, ids):
        loss = self.loss_fn(getattr(self, self.hparams.attribute)(ids).logits, torch.tensor([1]))
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 0.01)


@pytest.mark.parametrize(
    ("family", "attribute", "compiled"),
    [
        ("Bert", "model", None),
        ("Bert", "classifier", "model"),
        ("Roberta", "net", "wrapper"),
        ("ModernBert", "model", "model"),
    ],
)
def test_a_trained_classifier_gives_pytorchs_logits(tmp_path, family, attribute, compiled):
    model = build(f"{family}ForSequenceClassification", num_hidden_layers=1)
    published = publish(model, tmp_path / "start")
    wrapper = Wrapper(torch.compile(model) if compiled == "model" else model, attribute, tmp_path)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path / "run", monitor="loss")
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", callbacks=[saver], **quiet)
    loader = torch.utils.data.DataLoader(IDS)
    with torch.compiler.set_stance("force_eager"):  # The names change all the same, in far less time.
        trainer.fit(torch.compile(wrapper) if compiled == "wrapper" else wrapper, loader)

    conversion = convert_model(tmp_path / "run", config=published / "config.json")
    assert conversion.ledger.dropped == ("loss_fn.weight",)
    (network,) = conversion.folder.components.values()
    ours = Model(network)({"input_ids": IDS.numpy(), "attention_mask": np.ones(IDS.shape, int)})
    np.testing.assert_allclose(ours.logits, model.eval()(IDS).logits.detach(), atol=1e-4)
