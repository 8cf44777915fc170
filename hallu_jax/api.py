"""Loading models, and the tables of which detectors, tasks and data sets exist.

The tables hold import paths, so that a command imports only what it uses.
"""

from __future__ import annotations

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from hallu_jax.errors import HalluError

if TYPE_CHECKING:
    from hallu_jax.inference.detector import Detector
    from hallu_jax.inference.model import Model
    from hallu_jax.io.model_folder import ModelFolder
    from hallu_jax.navigation.speaker.model import SpeakerModel

# By the `kind` in a model folder's manifest.
CLAIM_DETECTORS = {
    "claim_one_pass": "hallu_jax.claims.one_pass.detector:OnePassDetector",
    "claim_support": "hallu_jax.claims.nli_features.detector:SupportDetector",
    "claim_classifier": "hallu_jax.claims.gaze.detector:ClassifierDetector",
    "claim_nli": "hallu_jax.claims.baselines.detector:NliDetector",
    "claim_summac_conv": "hallu_jax.claims.baselines.summac.detector:SummacDetector",
    "claim_qa": "hallu_jax.claims.baselines.qa.detector:QaDetector",
    "claim_tokens": "hallu_jax.claims.converted.detector:TokenDetector",
    "claim_llm_judge": "hallu_jax.claims.judge.detector:JudgeDetector",
    "claim_verbatim": "hallu_jax.claims.baselines.detector:VerbatimDetector",
    "claim_word_count": "hallu_jax.claims.baselines.detector:WordCountDetector",
    "claim_entities": "hallu_jax.claims.baselines.detector:EntityDetector",
}
NAVIGATION_DETECTORS = {
    "navigation_airbert": "hallu_jax.navigation.airbert.detector:AirbertDetector",
    "navigation_one_pass": "hallu_jax.navigation.one_pass.detector:TaggerDetector",
    "navigation_speaker": "hallu_jax.navigation.speaker.detector:SpeakerDetector",
    "navigation_encoder_decoder": (
        "hallu_jax.navigation.baselines.encoder_decoder.detector:EncoderDecoderDetector"
    ),
    "navigation_every_word": "hallu_jax.navigation.baselines.trivial:EveryWordDetector",
    "navigation_random": "hallu_jax.navigation.baselines.trivial:RandomDetector",
    "navigation_path_blind": "hallu_jax.navigation.baselines.path_blind:PathBlindDetector",
}
# Detectors that need no folder; each function returns a `ModelFolder`.
BUILT_IN_MODELS = {
    "default": "hallu_jax.claims.one_pass.shipped:shipped_folder",
    "nli-features": "hallu_jax.claims.nli_features.init:support_folder",
    "verbatim": "hallu_jax.claims.baselines.init:verbatim",
    "word-count": "hallu_jax.claims.baselines.init:word_count",
    "entity-overlap": "hallu_jax.claims.baselines.init:entity_overlap",
    "nli-document": "hallu_jax.claims.baselines.init:nli_document",
    "summac-zs": "hallu_jax.claims.baselines.init:summac_zs",
    "summac-conv": "hallu_jax.claims.baselines.summac.init:summac_conv",
    "qa-overlap": "hallu_jax.claims.baselines.qa.init:qa_overlap",
    "llm-judge": "hallu_jax.claims.judge.init:zero_shot",
    "llm-judge-cot": "hallu_jax.claims.judge.init:chain_of_thought",
    "every-word": "hallu_jax.navigation.baselines.trivial:every_word",
    "random-words": "hallu_jax.navigation.baselines.trivial:random_words",
    "path-blind": "hallu_jax.navigation.baselines.path_blind:unfitted",
}
# By a config's `task`.
TASKS = {
    "claim_classifier": "hallu_jax.claims.gaze.task:ClassifierTask",
    "claim_one_pass": "hallu_jax.claims.one_pass.task:OnePassTask",
    "claim_close_reader": "hallu_jax.claims.one_pass.task:CloseReaderTask",
    "summac_conv": "hallu_jax.claims.baselines.summac.task:SummacTask",
    "word_saliency": "hallu_jax.claims.one_pass.saliency_task:WordSaliencyTask",
    "saliency": "hallu_jax.claims.gaze.saliency_task:SaliencyTask",
    "navigation_pairs": "hallu_jax.navigation.airbert.task:PairsTask",
    "navigation_one_pass": "hallu_jax.navigation.one_pass.task:TaggerTask",
    "navigation_speaker": "hallu_jax.navigation.speaker.task:SpeakerTask",
    "navigation_follower": "hallu_jax.navigation.follower.task:FollowerTask",
    "navigation_encoder_decoder": "hallu_jax.navigation.baselines.encoder_decoder.task:EncoderDecoderTask",
}
# TFDS builders, by the name that `hallu-jax prepare` takes.
DATASETS = {
    "factcc": "hallu_jax.claims.datasets.factcc:Factcc",
    "synthetic_claims": "hallu_jax.claims.datasets.synthetic_claims:SyntheticClaims",
    "synthetic_answers": "hallu_jax.claims.datasets.synthetic_answers:SyntheticAnswers",
    "synthetic_news": "hallu_jax.claims.datasets.synthetic_answers:SyntheticNews",
    "ragtruth": "hallu_jax.claims.datasets.ragtruth:Ragtruth",
    "provo": "hallu_jax.claims.datasets.provo:Provo",
    "geco": "hallu_jax.claims.datasets.geco:Geco",
    "zuco": "hallu_jax.claims.datasets.zuco:Zuco",
    "iitb_hgc": "hallu_jax.claims.datasets.iitb_hgc:IitbHgc",
    "r2r_pairs": "hallu_jax.navigation.datasets.r2r_pairs:R2rPairs",
    "r2r_buildings": "hallu_jax.navigation.datasets.r2r_buildings:R2rBuildings",
}
PRECISIONS = ("float32", "bfloat16", "int8")
_FOR_NAVIGATION = "connectivity and observations are for navigation models"


def load(
    model_dir: str | Path | None = None,
    *,
    connectivity: str | Path | None = None,
    observations: str | Path | None = None,
    precision: str = "float32",
) -> Detector:
    """The detector of a model folder, a built-in name, a hub name or a PyTorch checkpoint; else the default.

    A navigation model also needs the buildings' graphs and what is seen at each viewpoint.
    A `precision` of bfloat16 or int8 rounds the main network's products, for speed.
    """
    from hallu_jax.inference.precision import at_precision

    if precision not in PRECISIONS:
        raise HalluError(f"the precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    name = model_dir or "default"
    if (connectivity or observations) and _is_built_in_for_claims(name):  # Before its weights are fetched.
        raise HalluError(f"{_FOR_NAVIGATION}; '{name}' checks claims; name another with --model")
    folder = at_precision(_open(name), precision)
    if folder.kind in NAVIGATION_DETECTORS:
        if not (connectivity and observations):
            raise HalluError("a navigation model needs --connectivity DIR and --observations PATH")
        detector_class = pkgutil.resolve_name(NAVIGATION_DETECTORS[folder.kind])
        return detector_class(folder, connectivity=Path(connectivity), observations=Path(observations))
    if folder.kind == "encoder" and (labels := folder.component("encoder").config.labels):
        raise HalluError(
            f"{name} is a classifier ({', '.join(labels)}), not a detector. If a class means that a claim is "
            "supported, convert its checkpoint with `--set supported_label=NAME_OR_INDEX` and its tokenizer"
        )
    if folder.kind == "navigation_follower":
        raise HalluError(f"{name} is a follower, not a detector; run it with `hallu-jax follow`")
    if folder.kind not in CLAIM_DETECTORS and ":" not in folder.kind:
        raise HalluError(
            f"{model_dir} holds a model of kind '{folder.kind}', which is not a detector; "
            "train one from it with `hallu-jax train CONFIG --config.init_from=DIR`, "
            "or export your own with its ClaimDetector's module:Class as the kind"
        )
    if connectivity or observations:
        raise HalluError(f"{_FOR_NAVIGATION}; this one checks claims")
    if folder.kind in CLAIM_DETECTORS:
        return pkgutil.resolve_name(CLAIM_DETECTORS[folder.kind])(folder)

    from hallu_jax.claims.detector import ClaimDetector
    from hallu_jax.io.own_classes import own_class

    return own_class(folder.kind, ClaimDetector, Path(folder.source))(folder)  # type: ignore[type-abstract]


def load_model(model_dir: str | Path, *, component: str | None = None, dtype: str = "float32") -> Model:
    """One network of a model folder, by default its main one, computing in float32 or bfloat16."""
    from hallu_jax.inference.model import Model

    components = _open(model_dir).components
    name = component or next(iter(components), "main")
    if name not in components:
        raise HalluError(f"{model_dir} has no component '{name}'; it has: {', '.join(components) or 'none'}")
    return Model(components[name], dtype=dtype)


def load_speaker(
    model_dir: str | Path, *, connectivity: str | Path, observations: str | Path
) -> SpeakerModel:
    """The speaker in a model folder, to write instructions with. `load` gives it as a detector."""
    from hallu_jax.navigation.speaker.model import SpeakerModel

    return SpeakerModel(_open(model_dir), connectivity=connectivity, observations=observations)


def _open(model: str | Path) -> ModelFolder:
    from hallu_jax.convert.pretrained import named_model

    return named_model(model)


def _is_built_in_for_claims(model: str | Path) -> bool:
    from hallu_jax.io.model_folder import is_model_folder

    return BUILT_IN_MODELS.get(str(model), "").startswith("hallu_jax.claims.") and not is_model_folder(model)
