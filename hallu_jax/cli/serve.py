"""`hallu-jax serve` checks claims over HTTP."""

import argparse

from hallu_jax import api
from hallu_jax.cli import options
from hallu_jax.cli.process import spare_spacy_pytorch


def add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="MODEL", default="default", help="a claim detector, named as for check")
    add("--host", default="127.0.0.1", help="any but loopback needs HALLU_JAX_TOKEN (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    add("--threshold", metavar="T", type=options.probability, help="flag from T up (default: the model's)")
    add("--precision", choices=api.PRECISIONS, default="float32", help="as for check (default: float32)")


def run_serve(arguments: argparse.Namespace) -> None:
    options.require_extra("serve", "the server", "fastapi", "uvicorn")

    from hallu_jax.serving.server import serve

    spare_spacy_pytorch()
    serve(
        lambda: options.load_detector(arguments.model, arguments),
        host=arguments.host,
        port=arguments.port,
        threshold=arguments.threshold,
    )
