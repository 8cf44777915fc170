"""Runs a transformers image model on a viewpoint's views, and encodes its outputs as a record."""

import hashlib
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pybase64
import torch
import transformers
from numpy.typing import ArrayLike

from hallu_jax.errors import HalluError, RowError
from hallu_jax.io.hub import download, public_name
from hallu_jax.navigation.observe.cameras import (
    CAPTION_CAMERA,
    REGION_CAMERA,
    VIEW_CAMERA,
    Camera,
    Detections,
    Pixels,
    choose_regions,
)
from hallu_jax.navigation.scene.observations import ImageEncoder, Kind

# DETR's checkpoints name their ResNet as timm does. timm needs torchvision, and so a matching PyTorch;
# transformers has the same network under these names.
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_RESNET_NAMES = {
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
    **{rf"model\.layer{n + 1}\.": f"model.encoder.stages.{n}.layers." for n in range(4)},
    **{rf"\.conv{n + 1}\.": f".layer.{n}.convolution." for n in range(3)},
    **{rf"\.bn{n + 1}\.": f".layer.{n}.normalization." for n in range(3)},
    r"\.downsample\.0\.": ".shortcut.convolution.",
    r"\.downsample\.1\.": ".shortcut.normalization.",
}
_LOCAL = {"local_files_only": True, "trust_remote_code": False}

Batches = Iterable[dict[str, torch.Tensor]]
MAX_CAPTION_TOKENS = 40
_LEVELS = ("down", "middle", "top")


class ImageModel:
    """A hub model or a local folder of one, on the GPU if there is one. Its class decides its `kind`."""

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        folder = folder if folder.is_dir() else download(name)
        self.name, self.device = name, "cuda" if torch.cuda.is_available() else "cpu"
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(folder, **_LOCAL)
            self._processor = transformers.AutoImageProcessor.from_pretrained(folder, **_LOCAL)
            self.kind, loader = _kind_and_loader(config)
            self.network, loading = loader.from_pretrained(
                folder, **_without_timm(config), dtype=torch.float32, output_loading_info=True, **_LOCAL
            )
            if self.kind == "captions":
                self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)
        except Exception as error:  # Each file of the folder is read by a library with errors of its own.
            reason = textwrap.shorten(str(error), 300)
            raise HalluError(f"cannot load {name} as an image model ({reason})") from error
        # transformers fills what a checkpoint lacks with random numbers, such as a ViT classifier's pooler.
        missing = sorted(loading["missing_keys"])
        self.has_pooler = not any(key.startswith("pooler.") for key in missing)
        if lacking := [key for key in missing if not key.startswith("pooler.")]:
            raise HalluError(f"{name} lacks {len(lacking)} of its weights, such as {lacking[0]}")
        self.network.to(self.device).eval()
        self.identity = ImageEncoder(name=public_name(name), weights=_weights_digest(folder))

    def preprocess(self, views: Sequence[Pixels]) -> dict[str, torch.Tensor]:
        """Resizes, crops and normalises views as the model's own settings say. It is thread-safe."""
        return dict(self._processor(list(views), return_tensors="pt", input_data_format="channels_last"))

    def batches(self, inputs: dict[str, torch.Tensor], size: int) -> Iterator[dict[str, torch.Tensor]]:
        for start in range(0, len(inputs["pixel_values"]), size):
            yield {name: tensor[start : start + size].to(self.device) for name, tensor in inputs.items()}


def _kind_and_loader(config: Any) -> tuple[Kind, Any]:
    architecture = (config.architectures or [""])[0]
    if architecture.endswith("ForObjectDetection"):
        return "regions", transformers.AutoModelForObjectDetection
    if architecture.endswith(("ForConditionalGeneration", "ForCausalLM", "EncoderDecoderModel")):
        return "captions", transformers.AutoModelForImageTextToText
    if architecture.endswith("WithProjection"):  # `AutoModel` would leave the projection out.
        return "views", getattr(transformers, architecture)
    return "views", transformers.AutoModel


def _without_timm(config: Any) -> dict[str, Any]:
    """Returns arguments of `from_pretrained` that load DETR's ResNet without timm."""
    backbone = getattr(getattr(config, "backbone_config", None), "backbone", None)
    if config.model_type != "detr" or backbone not in _RESNET_DEPTHS or config.dilation:
        return {"config": config}
    config.backbone_config = transformers.ResNetConfig(
        depths=_RESNET_DEPTHS[backbone], out_features=["stage4"]
    )
    return {"config": config, "key_mapping": _RESNET_NAMES}


def _weights_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def view_record(model: ImageModel, camera: Camera, batches: Batches) -> bytes:
    """Returns the columns of `VIEW_COLUMNS` after the viewpoint."""
    return _columns(camera, torch.cat([_embeddings(model, batch).cpu() for batch in batches]).numpy())


def region_record(model: ImageModel, camera: Camera, batches: Batches) -> bytes:
    """Returns the columns of `REGION_COLUMNS` after the viewpoint. These detectors predict no attributes."""
    parts = zip(*(_detections(model, batch) for batch in batches), strict=True)
    found = Detections(*(torch.cat(part).cpu().numpy() for part in parts))
    _check_finite(*found)
    regions = choose_regions(found, camera)
    return _columns(
        camera,
        *(regions.features, regions.boxes, regions.probabilities, ()),
        *(regions.views, regions.headings, regions.elevations, camera.headings, camera.elevations),
    )


def caption_record(model: ImageModel, camera: Camera, batches: Batches) -> bytes:
    """Returns a JSON list with a string for each sector."""
    captions = []
    for batch in batches:
        ids = model.network.generate(**batch, do_sample=False, max_new_tokens=MAX_CAPTION_TOKENS)
        captions += model.tokenizer.batch_decode(ids, skip_special_tokens=True)
    if not any(caption.strip() for caption in captions):
        raise RowError("the model wrote no caption for any view")
    sectors = zip(*[iter(captions)] * len(_LEVELS), strict=True)
    lines = (zip(_LEVELS, sector, strict=True) for sector in sectors)
    return json.dumps(
        ["\n".join(" ".join([f"{at}:", *text.split()]) for at, text in each) for each in lines]
    ).encode()


CAMERAS: dict[Kind, Camera] = {"views": VIEW_CAMERA, "regions": REGION_CAMERA, "captions": CAPTION_CAMERA}

RECORDS = {"views": view_record, "regions": region_record, "captions": caption_record}


def _embeddings(model: ImageModel, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    """Returns CLIP's projected embedding, else the pooled output, else the class token, unnormalised."""
    outputs = getattr(model.network, "get_image_features", model.network)(**batch)
    if "image_embeds" in outputs:
        return outputs.image_embeds
    if model.has_pooler and "pooler_output" in outputs:
        return outputs.pooler_output.flatten(1)
    if outputs.last_hidden_state.ndim != 3:
        raise HalluError(f"{model.name} gives neither a pooled output nor a class token")
    return outputs.last_hidden_state[:, 0]


def _detections(model: ImageModel, batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, ...]:
    outputs: Any = model.network(**batch)
    _, queries, classes = outputs.logits.shape
    # DETR has a last class for "no object". Detectors that are trained with a focal loss have none.
    has_background = classes > model.network.config.num_labels
    probabilities = outputs.logits.softmax(-1)[..., :-1] if has_background else outputs.logits.sigmoid()
    # YOLOS has the picture's patches before its queries.
    return outputs.last_hidden_state[:, -queries:], outputs.pred_boxes, probabilities


def _columns(camera: Camera, *arrays: ArrayLike) -> bytes:
    _check_finite(*arrays)
    sizes = (b"%d" % size for size in (camera.width, camera.height, camera.vfov))
    return b"\t".join([*sizes, *(pybase64.b64encode(np.asarray(each, "<f4").tobytes()) for each in arrays)])


def _check_finite(*arrays: ArrayLike) -> None:
    if not all(np.isfinite(each).all() for each in arrays):
        raise RowError("the model gave values that are not finite")
