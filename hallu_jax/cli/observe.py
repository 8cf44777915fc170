"""`hallu-jax observe` turns a folder of panoramas into observations."""

from __future__ import annotations

import argparse
import collections
import importlib.util
import logging
import time
from pathlib import Path

from hallu_jax.cli import options
from hallu_jax.errors import INSTALL_TORCH, HalluError
from hallu_jax.io.output import check_output, lock_output

logger = logging.getLogger(__name__)

_VIEW_HEIGHTS = range(16, 2049)


def add_observe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", help="holds SCAN/VIEWPOINT.jpg, equirectangular, or Matterport's skyboxes"
    )
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        required=True,
        help="a hub name or a folder: an image encoder, an object detector or a captioning model",
    )
    parser.add_argument(
        "--output",
        metavar="PATH",
        type=Path,
        required=True,
        help="a .tsv file, or a folder for captions; a second run does only what is missing or has changed",
    )
    parser.add_argument("--connectivity", metavar="DIR", help="the buildings' graphs, which orient skyboxes")
    parser.add_argument(
        "--view-height", metavar="PIXELS", type=options.count, help="(default: 480, or 600 for regions)"
    )
    parser.add_argument(
        "--batch-size", metavar="N", type=options.count, default=12, help="views run at once (default: 12)"
    )


def run_observe(arguments: argparse.Namespace) -> int:
    options.require_extra("images", "observe", "py360convert")

    from hallu_jax.navigation.graph import Buildings
    from hallu_jax.navigation.observe.pictures import find_pictures, in_graphs

    if arguments.view_height and arguments.view_height not in _VIEW_HEIGHTS:
        raise HalluError(f"--view-height must be from {_VIEW_HEIGHTS[0]} to {_VIEW_HEIGHTS[-1]}")
    output = arguments.output.expanduser().resolve()
    if not output.parent.is_dir():
        raise HalluError(f"cannot write {output}: there is no folder {output.parent}")
    pictures = list(find_pictures(arguments.folder).values())
    buildings = Buildings(arguments.connectivity) if arguments.connectivity else None
    pictures = in_graphs(pictures, buildings) if buildings else pictures
    if not importlib.util.find_spec("torch"):
        raise HalluError(f"observe needs the extra [images], with PyTorch: {INSTALL_TORCH}")

    from hallu_jax.io.progress import progress
    from hallu_jax.navigation.observe.image_models import CAMERAS, ImageModel
    from hallu_jax.navigation.observe.run import Store, observe
    from hallu_jax.navigation.scene.observations import Origin

    model = ImageModel(arguments.encoder)
    camera = CAMERAS[model.kind].with_height(arguments.view_height or CAMERAS[model.kind].height)
    captions = model.kind == "captions"
    if not captions:
        check_output(output, flag=f"for {model.kind}, --output", suffixes=[".tsv"], inputs=[])
    elif output.suffix.lower() in (".tsv", ".json") or output.is_file():
        raise HalluError(f"{model.name} writes captions, so --output takes a folder, not {output}")
    else:
        lock_output(output)

    counts: collections.Counter[str] = collections.Counter()
    store = Store(output, Origin(encoder=model.identity, view_height=camera.height), captions=captions)
    logger.info("Making %s of %d viewpoints on %s", model.kind, len(pictures), model.device)
    started, used = time.perf_counter(), time.process_time()
    statuses = observe(pictures, model, camera, store, buildings=buildings, batch_size=arguments.batch_size)
    try:
        with progress("Observing", len(pictures)) as advance:
            for status in statuses:
                counts[status] += 1
                advance()
        store.finish()
    finally:
        if store.journal.exists():
            logger.warning("The work so far is in %s; the same command carries on.", store.journal)
    print(f"{output}: {counts['observed']:,} observed, {counts['kept']:,} kept, {counts['failed']:,} failed.")
    if done := counts["observed"]:
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - used
        print(f"{done / seconds:.3g} viewpoints a second; {done / cpu_seconds:.3g} a second of CPU time.")
    return 1 if counts["failed"] else 0
