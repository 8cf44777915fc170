from pathlib import Path

from setuptools import find_packages, setup

TORCH = ["torch>=2.6"]  # Earlier releases can run code from a file despite weights_only.

setup(
    name="hallu-jax",
    version="0.1.0",
    description="Hallucination detection for claims and navigation instructions, in JAX",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[*find_packages(include=["hallu_jax*"]), "hallu_jax.configs", "hallu_jax.examples"],
    package_dir={"hallu_jax.configs": "configs", "hallu_jax.examples": "examples"},
    package_data={
        "": ["py.typed", "*.json", "*.jsonl", "*.md", "templates/*", "weights/*"],
        "hallu_jax.configs": ["*.txt"],
        "hallu_jax.examples": ["*.*", "*/*.*", "*/*/*.*"],
    },
    exclude_package_data={"": ["*.pyc"]},
    install_requires=[
        "array-record",
        "filelock",
        "flax>=0.12.8",
        "ftfy",
        "grain>=0.2.19",
        "h5py",
        "huggingface-hub",
        "importlib-resources",  # TFDS needs it to prepare a data set but does not declare it.
        "jax>=0.10.2",
        "jaxtyping",
        "jinja2",
        "lmdb",
        "markdown-it-py",
        "matplotlib",
        "ml-collections",
        "ml-dtypes",
        "networkx",
        "numpy",
        "openpyxl",
        "optax",
        "orbax-checkpoint>=0.12.13",
        "pandas",  # Without it, PyArrow cannot read a timestamp with nanoseconds.
        "platformdirs",
        "pillow",
        "py3langid",
        "pyarrow",
        "pybase64",  # Region features are base64, and `base64` would take most of their reading time.
        "pydantic>=2",
        "regex",
        "requests",
        "rich",
        "safetensors",
        "scikit-learn",
        "scipy",
        "sentencepiece",  # For transformers to read tokenizers of that format.
        "spacy>=3.8",
        "tensorboardX",
        "tensorflow-datasets>=4.9.10",
        "tokenizers",
        "transformers>=5",
        "wordfreq",
    ],
    extras_require={
        "cuda12": ["jax[cuda12]"],
        "cuda13": ["jax[cuda13]"],
        "estimate": ["jax-cuda12-pjrt", "jax-cuda12-plugin", "nvidia-cuda-nvcc-cu12"],
        "judge": ["openai"],
        "serve": ["fastapi", "uvicorn"],
        "speaker": ["sacrebleu"],
        "wandb": ["wandb"],
        "torch": TORCH,
        # py360convert samples with OpenCV where it can.
        "images": [*TORCH, "opencv-python-headless", "py360convert>=1.0.4"],
        "benchmark": [*TORCH, "onnx", "onnxruntime", "onnxscript"],
        "test": ["hypothesis", "import-linter", "mypy", "playwright", "pytest", "pytest-xdist", "ruff"],
    },
    entry_points={"console_scripts": ["hallu-jax=hallu_jax.cli.main:main"]},
)
