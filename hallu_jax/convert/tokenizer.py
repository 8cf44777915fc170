"""Reads a checkpoint's tokenizer as one `tokenizers` object, and writes one for transformers."""

import json
from pathlib import Path

from tokenizers import BertWordPieceTokenizer, Tokenizer

from hallu_jax.convert.state_dict import write_config
from hallu_jax.errors import HalluError
from hallu_jax.io import hub
from hallu_jax.models.encoder_config import EncoderConfig

_VOCABULARIES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
)
_SPECIAL_TOKENS = {
    "unk_token": ("[UNK]", "<unk>"),
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
    "bos_token": ("<s>",),
    "eos_token": ("</s>",),
}


def find_tokenizer(folder: Path) -> Tokenizer | None:
    files = [folder / name for name in _VOCABULARIES if (folder / name).is_file()]
    return _read(files[0]) if files else None


def named_tokenizer(name: str) -> Tokenizer:
    """Returns the tokenizer of a vocabulary file, a folder or a hub name."""
    path = Path(name)
    if path.is_file():
        return _read(path)
    tokenizer = find_tokenizer(path if path.is_dir() else hub.download(name, weights=False))
    if tokenizer is None:
        raise HalluError(f"{name} holds no vocabulary ({', '.join(_VOCABULARIES)})")
    return tokenizer


def write_tokenizer(
    tokenizer: Tokenizer | None, encoder: EncoderConfig, limit: int | None, folder: Path
) -> None:
    """Writes it for the generic class, which runs tokenizer.json as it is. A family's would rebuild it."""
    if tokenizer is None:
        return
    special = {token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special}
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **({"model_max_length": limit} if limit else {}),
        "model_input_names": ["input_ids", *["token_type_ids"] * (encoder.token_types > 1), "attention_mask"],
        "pad_token": tokenizer.id_to_token(encoder.pad_id),
        **{key: text for key, texts in _SPECIAL_TOKENS.items() for text in texts if text in special},
    }
    tokenizer.save(str(folder / "tokenizer.json"))
    write_config(settings, folder / "tokenizer_config.json")


def _read(path: Path) -> Tokenizer:
    try:
        if path.name.endswith("tokenizer.json"):
            tokenizer = Tokenizer.from_file(str(path))
        elif path.suffix == ".txt" and _settings(path).get("tokenizer_class", "Bert").startswith("Bert"):
            # Directly: transformers refuses a config with no model type, such as Airbert's.
            lowercase = _settings(path).get("do_lower_case", _is_uncased(path))
            tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(str(path), lowercase=lowercase).to_str())
        elif path.name == "spiece.model" and not _settings(path):
            from transformers import T5Tokenizer

            # Left to itself it adds 100 sentinels, for which a model need have no room.
            tokenizer = T5Tokenizer.from_pretrained(path.parent, extra_ids=0).backend_tokenizer
        else:
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(path.parent, trust_remote_code=False).backend_tokenizer
    except Exception as error:  # tokenizers raises the base class.
        raise HalluError(f"cannot read the tokenizer {path}: {str(error).splitlines()[0]}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _settings(vocabulary: Path) -> dict:
    path = vocabulary.with_name("tokenizer_config.json")
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _is_uncased(vocabulary: Path) -> bool:
    pieces = vocabulary.read_text(encoding="utf-8").split()
    return not any(piece.isascii() and piece.isalpha() and not piece.islower() for piece in pieces)
