"""Mistakes in a model that get blamed on binaries. Duck-typed, and no tensor's data is read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

_TEXT_CONFIGS = ("text_config", "llm_config", "language_config")
_TWO_VOCABULARIES = ("decoder_vocab_size", "tgt_vocab_size")
_SHARD_MARKS = ("tensor_model_parallel", "vocab_start_index", "tp_size", "tp_group")


class Mistake(NamedTuple):
    code: str
    message: str
    fix: str


def mistakes(model: Any, groups: Any = None, *, training: bool = True) -> list[Mistake]:
    """Return a model's mistakes. `groups` are its optimizer's `param_groups`, if known."""
    return [*(_in_training(model, groups) if training else ()), *_in_vocabulary(model)]


def _in_training(model: Any, groups: Any) -> Iterator[Mistake]:
    parameters = list(model.parameters())
    trainable = [p for p in parameters if p.requires_grad]
    if not trainable:
        yield Mistake(
            "not-abi/nothing-to-train",
            f"the model has no trainable parameter ({len(parameters)} are frozen), "
            "so no gradient will exist",
            "with LoRA, call prepare_model_for_kbit_training before get_peft_model, since it "
            "freezes the adapters too; load a saved adapter with is_trainable=True",
        )
    elif isinstance(groups, (list, tuple)):
        held = [p for group in groups for p in group["params"]]
        if _holds_none(held, parameters, trainable):
            yield Mistake(
                "not-abi/nothing-to-train",
                f"the optimizer holds none of the model's trainable parameters ({len(trainable)}), "
                "so a step will change nothing",
                "make the optimizer last: after adding adapters, freezing, resizing and wrapping",
            )


def _holds_none(held: list[Any], parameters: list[Any], trainable: list[Any]) -> bool:
    ours = set(map(id, held))
    if not ours.isdisjoint(map(id, parameters)):
        return ours.isdisjoint(map(id, trainable))
    if not held:  # ZeRO-3 empties the groups between steps
        return not any(hasattr(p, "ds_shape") for p in trainable)
    return not _are_master_copies(held, trainable)


def _are_master_copies(held: list[Any], trainable: list[Any]) -> bool:
    """Return whether these look like the fp32 or flat copies of mixed precision and ZeRO."""
    if not any("Parameter" in (kind.__name__ for kind in type(p).__mro__) for p in held):
        return True
    if all(len(_shape(p)) == 1 for p in held):
        return True
    is_fp32 = [{str(p.dtype).endswith("float32") for p in side} for side in (held, trainable)]
    return is_fp32[0] == {True} and False in is_fp32[1]


def _shape(tensor: Any) -> tuple[int, ...]:
    """Return a tensor's whole shape, which ZeRO-3 keeps beside a tensor that it has emptied."""
    return tuple(getattr(tensor, "ds_shape", getattr(tensor, "shape", ())))


def _in_vocabulary(model: Any) -> Iterator[Mistake]:
    owner, config = _configured(model)
    table = _token_table(owner)
    size, (rows, width) = getattr(config, "vocab_size", None), _extent(table)
    sizes = {
        "config.vocab_size": size,
        "model.vocab_size": vars(owner).get("vocab_size"),
        "the embedding's number of rows": rows,
        "the embedding's width": width,
        "the output layer's size": _extent(_ask(owner, "get_output_embeddings"))[0],
    }
    zeros = [name for name, value in sizes.items() if isinstance(value, int) and value == 0]
    if zeros:
        yield Mistake(
            "not-abi/zero-vocabulary",
            f"{' and '.join(zeros)} {'are' if zeros[1:] else 'is'} 0"
            + (f", though the embedding has {rows} rows" if rows else "")
            + ". Under ZeRO-3 a partitioned weight's shape reads as 0",
            f"upgrade transformers, or set model.config.vocab_size and model.vocab_size to {rows} "
            "after resizing the embeddings"
            if rows and width
            else "take the size from len(tokenizer), or from the weight's ds_shape",
        )
    elif size and rows and rows < size and not _may_be_a_part(table, config, rows):
        yield Mistake(
            "not-abi/vocabulary-mismatch",
            f"config.vocab_size is {size}, but the embedding has only {rows} rows, "
            "so the highest token ids are out of range",
            "call model.resize_token_embeddings(len(tokenizer)), which sets both",
        )


def _configured(model: Any) -> tuple[Any, Any]:
    """Return the module that owns the vocabulary, and its config. Wrappers only forward theirs."""
    for module in _modules(model):
        outer = vars(module).get("config", getattr(type(module), "config", None))
        outer = module.config if isinstance(outer, property) else outer
        for config in (*(getattr(outer, name, None) for name in _TEXT_CONFIGS), outer):
            if isinstance(getattr(config, "vocab_size", None), int):
                return module, config
    return model, None


def _modules(model: Any) -> list[Any]:
    return list(model.modules()) if hasattr(model, "modules") else [model]


def _ask(module: Any, getter: str) -> Any:
    try:
        return getattr(module, getter)()
    except (AttributeError, NotImplementedError):
        return None


def _token_table(owner: Any) -> Any:
    """Return the embedding of tokens. If the model does not name it, that is the largest."""
    if hasattr(owner, "get_input_embeddings"):
        owner = _ask(owner, "get_input_embeddings")
    tables = [module for module in _modules(owner) if hasattr(module, "num_embeddings")]
    return max(tables, key=lambda table: _extent(table)[0] or 0, default=None)


def _extent(layer: Any) -> tuple[int | None, int | None]:
    """Return a layer's rows and width, which it remembers when FSDP flattens or cuts a weight."""
    rows, width = getattr(layer, "num_embeddings", None), getattr(layer, "embedding_dim", None)
    shape = _shape(getattr(layer, "weight", None))
    if len(shape) != 2:
        return rows, width
    return shape[0] and max(shape[0], rows or 0), shape[1]


def _may_be_a_part(table: Any, config: Any, rows: int) -> bool:
    """Return whether the vocabulary may be split between ranks, or an encoder and a decoder."""
    if any(getattr(config, name, None) not in (None, rows) for name in _TWO_VOCABULARIES):
        return True
    holders = (table, getattr(table, "weight", None))
    if any(getattr(x, mark, None) not in (None, False) for x in holders for mark in _SHARD_MARKS):
        return True
    ranks = os.environ.get("WORLD_SIZE", "")
    world = int(ranks) if ranks.isdecimal() else 1
    shards = -(-config.vocab_size // rows)
    return bool(world % shards == 0 and rows * shards - config.vocab_size < shards)
