"""The public names for changing the papers' models, or for a task, network or claim detector of your own."""

from hallu_jax.claims.detector import ClaimDetector, Finding
from hallu_jax.claims.gaze.train import ClassifierTask
from hallu_jax.claims.rows import Case, read_case
from hallu_jax.configs.common import base_config
from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.labels import parse_label
from hallu_jax.evaluation.metrics import all_metrics
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold, save_model_folder
from hallu_jax.io.model_names import pretrained
from hallu_jax.models.airbert import Airbert
from hallu_jax.models.base import Batch, Network, Params
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.gaze import GazeClassifier, SaliencyModel
from hallu_jax.navigation.airbert.train import AirbertTask
from hallu_jax.results import Span
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from hallu_jax.training.sources import open_source
from hallu_jax.training.task import Example, Task

__all__ = [
    "Airbert", "AirbertTask", "Batch", "Case", "ClaimDetector", "ClassifierTask", "Component", "Encoder",
    "EncoderConfig", "Example", "Finding", "GazeClassifier", "HalluError", "Model", "ModelFolder", "Network",
    "Params", "RowError", "SaliencyModel", "Span", "Task", "Threshold", "all_metrics", "base_config",
    "cached_examples", "load_config", "open_source", "parse_label", "pretrained", "read_case",
    "save_model_folder", "train",
]  # fmt: skip
