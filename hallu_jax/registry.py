"""Lists the detectors, built-in models, tasks and data sets.

The tables hold import paths, so that a command imports only what it uses.
"""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from hallu_jax.errors import HalluError

if TYPE_CHECKING:
    from hallu_jax.training.task import Task

# By the `kind` in a model folder's manifest.
CLAIM_DETECTORS = {
    "claim_one_pass": "hallu_jax.claims.spans.detector:SpanDetector",
    "claim_support": "hallu_jax.claims.nli.detector:SupportDetector",
    "claim_classifier": "hallu_jax.claims.gaze.detector:ClassifierDetector",
    "claim_nli": "hallu_jax.claims.baselines.entailment:NliDetector",
    "claim_summac_conv": "hallu_jax.claims.baselines.summac.detector:SummacDetector",
    "claim_qa": "hallu_jax.claims.baselines.qa:QaDetector",
    "claim_tokens": "hallu_jax.claims.baselines.token_classifier:TokenDetector",
    "claim_llm_judge": "hallu_jax.claims.baselines.judge:JudgeDetector",
    "claim_verbatim": "hallu_jax.claims.baselines.lexical:VerbatimDetector",
    "claim_word_count": "hallu_jax.claims.baselines.lexical:WordCountDetector",
    "claim_entities": "hallu_jax.claims.baselines.lexical:EntityDetector",
}
NAVIGATION_DETECTORS = {
    "navigation_airbert": "hallu_jax.navigation.airbert.detector:AirbertDetector",
    "navigation_one_pass": "hallu_jax.navigation.tagger.detector:TaggerDetector",
    "navigation_speaker": "hallu_jax.navigation.speaker.detector:SpeakerDetector",
    "navigation_encoder_decoder": ("hallu_jax.navigation.baselines.detectors:EncoderDecoderDetector"),
    "navigation_every_word": "hallu_jax.navigation.baselines.detectors:EveryWordDetector",
    "navigation_random": "hallu_jax.navigation.baselines.detectors:RandomDetector",
    "navigation_path_blind": "hallu_jax.navigation.baselines.detectors:PathBlindDetector",
}
# Detectors that need no folder; each function returns a `ModelFolder`.
BUILT_IN_MODELS = {
    "default": "hallu_jax.claims.spans.shipped:shipped_folder",
    "nli-features": "hallu_jax.claims.nli.detector:support_folder",
    "verbatim": "hallu_jax.claims.baselines.lexical:verbatim",
    "word-count": "hallu_jax.claims.baselines.lexical:word_count",
    "entity-overlap": "hallu_jax.claims.baselines.lexical:entity_overlap",
    "nli-document": "hallu_jax.claims.baselines.entailment:nli_document",
    "summac-zs": "hallu_jax.claims.baselines.entailment:summac_zs",
    "summac-conv": "hallu_jax.claims.baselines.summac.detector:summac_conv",
    "qa-overlap": "hallu_jax.claims.baselines.qa:qa_overlap",
    "llm-judge": "hallu_jax.claims.baselines.judge:zero_shot",
    "llm-judge-cot": "hallu_jax.claims.baselines.judge:chain_of_thought",
    "every-word": "hallu_jax.navigation.baselines.detectors:every_word",
    "random-words": "hallu_jax.navigation.baselines.detectors:random_words",
    "path-blind": "hallu_jax.navigation.baselines.detectors:unfitted",
}
# By a config's `task`.
TASKS = {
    "claim_classifier": "hallu_jax.claims.gaze.train:ClassifierTask",
    "claim_one_pass": "hallu_jax.claims.spans.train:WideReaderTask",
    "claim_close_reader": "hallu_jax.claims.spans.train:CloseReaderTask",
    "summac_conv": "hallu_jax.claims.baselines.summac.train:SummacTask",
    "word_saliency": "hallu_jax.claims.gaze.train_saliency:WordSaliencyTask",
    "saliency": "hallu_jax.claims.gaze.train_saliency:SaliencyTask",
    "navigation_pairs": "hallu_jax.navigation.airbert.train:AirbertTask",
    "navigation_pretraining": "hallu_jax.navigation.airbert.pretrain:PretrainingTask",
    "navigation_one_pass": "hallu_jax.navigation.tagger.train:TaggerTask",
    "navigation_speaker": "hallu_jax.navigation.speaker.train:SpeakerTask",
    "navigation_follower": "hallu_jax.navigation.follower.train:FollowerTask",
    "navigation_encoder_decoder": "hallu_jax.navigation.baselines.train:EncoderDecoderTask",
}
# TFDS builders, by the name that `hallu-jax prepare` takes.
DATASETS = {
    "factcc": "hallu_jax.claims.datasets.factcc:Factcc",
    "synthetic_claims": "hallu_jax.claims.datasets.synthetic:SyntheticClaims",
    "synthetic_news": "hallu_jax.claims.datasets.synthetic:SyntheticNews",
    "ragtruth": "hallu_jax.claims.datasets.ragtruth:Ragtruth",
    "provo": "hallu_jax.claims.datasets.reading_times:Provo",
    "geco": "hallu_jax.claims.datasets.reading_times:Geco",
    "zuco": "hallu_jax.claims.datasets.reading_times:Zuco",
    "iitb_hgc": "hallu_jax.claims.datasets.iitb_hgc:IitbHgc",
    "r2r_pairs": "hallu_jax.navigation.datasets:R2rPairs",
    "r2r_buildings": "hallu_jax.navigation.datasets:R2rBuildings",
}
_AIRBERT = "hallu_jax.navigation.airbert.detector:converted_airbert"
# By the kind of folder that a converter gives. Each takes that folder and the `--set` options.
DETECTOR_SETTINGS = {
    "encoder": "hallu_jax.claims.baselines.converted:converted_classifier",
    "claim_classifier": "hallu_jax.claims.gaze.detector:converted_classifier",
    "navigation_speaker": "hallu_jax.navigation.speaker.detector:converted_speaker",
    **dict.fromkeys(["navigation_airbert", "airbert_type_classifier", "airbert"], _AIRBERT),
}


def task_class(name: str) -> type[Task]:
    """Returns the class that a config's `task` names."""
    from hallu_jax.training.task import Task

    if name in TASKS:
        return pkgutil.resolve_name(TASKS[name])
    if ":" not in name:
        raise HalluError(f"task must be module:Class or one of {', '.join(TASKS)}, not '{name}'")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise HalluError(f"cannot import the task {name} ({error}); is it on PYTHONPATH?") from error
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise HalluError(f"{name} is not a subclass of hallu_jax.extend.Task")
    if missing := sorted(found.__abstractmethods__):
        raise HalluError(f"the task {name} lacks the method(s) {', '.join(missing)}")
    return found
