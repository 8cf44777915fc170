"""Every key that the trainer reads, with its default. A config starts here and adds its task's keys."""

from ml_collections import ConfigDict

from hallu_jax.configs.parsing import ParsedField


def base_config() -> ConfigDict:
    config = ConfigDict()
    config.task = ""  # A key of `registry.TASKS`, or `module:Class`.
    config.init_from = ""  # A model folder, a checkpoint or a hub name; the task says what "" means.
    config.seed = 0
    config.num_steps = 1000  # Optimizer updates.
    config.batch_size = 32  # Examples per update, over all devices and accumulation steps.
    config.dropout = 0.1
    config.attention_dropout = config.get_oneway_ref("dropout")  # Follows `dropout` until it is set.
    config.frozen = ParsedField("frozen", [])  # Subtrees of the parameters: ["encoder/layer_[0-3]"].
    config.adapter_rank = 0  # Above 0, pretrained layers stay fixed and low-rank updates to them are trained.
    config.class_weights = ParsedField("class_weights", {})  # Factors on the loss: {"hallucinated": 3}.

    config.data = data = ConfigDict()
    data.train = ParsedField("data.train", [])  # Files or prepared NAME:SPLIT.
    data.dev = ParsedField("data.dev", [])  # Likewise; it picks the best checkpoint.
    data.dir = ""  # Where `hallu-jax prepare` wrote, if not to its default folder.
    data.buckets = 4  # The most lengths that batches are padded to. Each is compiled once.

    config.optimizer = optimizer = ConfigDict()  # AdamW.
    optimizer.learning_rate = 2e-5  # The peak.
    # Factors on the rate of subtrees, named as in `frozen`: {"classifier": 10}. A later pattern wins.
    optimizer.multipliers = ParsedField("optimizer.multipliers", {})
    optimizer.warmup_fraction = 0.1  # The share of the schedule that rises from 0 to the peak.
    optimizer.decay = "linear"  # Or "cosine" or "constant".
    optimizer.final_fraction = 0.0  # Where the decay ends, as a share of the peak.
    optimizer.schedule_steps = 0  # The length of the schedule; 0 ends it at `num_steps`.
    optimizer.beta1 = 0.9
    optimizer.beta2 = 0.999
    optimizer.epsilon = 1e-8
    optimizer.weight_decay = 0.01  # On matrices and embeddings, not on biases and norms.
    optimizer.clip_norm = 1.0  # The largest global norm of the gradient; 0 turns clipping off.

    config.parallel = "pmap"  # Or "fsdp", which shards the parameters and the optimizer state.
    config.accumulation_steps = 1  # Parts of a device's share of a batch; 0 takes one example at a time.
    config.precision = "float32"  # Or "bfloat16": the type of the computation. The state stays float32.
    # What a GPU rounds the inputs of float32 products to in training. Or "float32", which scoring uses.
    config.matmul_precision = "tensorfloat32"
    config.attention_kernel = "xla"  # Or "cudnn": needs a GPU, bfloat16 and no attention dropout.
    config.remat = False  # Recompute each block's activations in the backward pass, to save memory.
    config.platform = ""  # "gpu" stops a run that would otherwise fall back to the CPU.
    config.num_devices = 0  # Over all hosts; the run stops if there are fewer. 0 takes all there are.
    config.read_workers = 2  # Threads that make batches, on each host. Each holds one.
    config.read_processes = 0  # Above 0, this many processes make training batches in place of the threads.

    config.eval_every = 0  # Steps between scorings of the development data; 0 is `checkpoint_every`.
    config.best_metric = ""  # The development metric that picks the best checkpoint; "" is the task's.
    config.best_mode = ""  # "min" or "max"; "" is the task's, or "min" only for a loss or a perplexity.
    config.early_stopping_patience = 0  # Stop after this many scorings without a new best; 0 never does.

    config.log_every = 10
    config.checkpoint_every = 200  # A step with a new best score is saved too.
    config.keep_checkpoints = 2  # The latest ones; the best is kept as well.
    config.wandb_project = ""  # Also log to this project of Weights & Biases; it needs the extra [wandb].
    config.profile_steps = 0  # Write a profiler trace of this many steps.
    return config
