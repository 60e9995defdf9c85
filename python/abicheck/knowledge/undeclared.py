"""What packages need or have changed, that neither their requirements nor their names show.

Source: the wheels of each project.
"""

from abicheck.system.text import numbers

# The first release of transformers that needs each torch. Only an extra declares that, so an
# installer takes it beside an older torch, which it then refuses to use. 5.14 and 5.19 still
# declare the older torch, and fail on it when a model is imported.
FIRST_TRANSFORMERS_NEEDING = {
    "2.1": "4.52",
    "2.2": "4.56",
    "2.4": "5.1",
    "2.5": "5.14",
    "2.6": "5.19",
}
# The new name of each argument that kept its meaning, by the package's module and the old name.
RENAMED_ARGUMENTS = {
    ("huggingface_hub", "use_auth_token"): "token",
    ("sklearn", "sparse"): "sparse_output",
    ("transformers", "evaluation_strategy"): "eval_strategy",
    ("transformers", "no_cuda"): "use_cpu",
    ("transformers", "per_gpu_eval_batch_size"): "per_device_eval_batch_size",
    ("transformers", "per_gpu_train_batch_size"): "per_device_train_batch_size",
    ("transformers", "tokenizer"): "processing_class",
    ("trl", "tokenizer"): "processing_class",
}


def transformers_for(torch: str) -> str | None:
    """Return the specifier of the releases that work with a torch, unless all are known to."""
    rows = FIRST_TRANSFORMERS_NEEDING.items()
    return next((f"<{first}" for least, first in rows if numbers(torch) < numbers(least)), None)
