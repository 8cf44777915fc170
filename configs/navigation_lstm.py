"""The paper's LSTM baseline: `navigation_t5_small` with LSTMs. It is trained with the same flags.

The paper reports a test F1 of 38.7 after 48 hours on an RTX A6000. We have not trained it.
"""

from ml_collections import ConfigDict

from hallu_jax.configs import navigation_t5_small


def get_config() -> ConfigDict:
    config = navigation_t5_small.get_config()
    config.num_steps = 300_000
    config.dropout = 0.5
    # Table 3's 8 million parameters leave room for R2R's words and no more.
    config.inputs.tokenizer = ""
    config.model.update(cell="lstm", encoder_layers=1, decoder_layers=1, vocab_size=1_024)
    return config
