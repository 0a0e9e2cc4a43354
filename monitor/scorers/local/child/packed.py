"""A faster forward pass on x86 processors for BERT, RoBERTa and DeBERTa-v3 encoders.

The texts of a batch are laid end to end, so no time goes on padding and no text can affect another. Weights are
reordered once for oneDNN, and multiplied in bfloat16 where the processor has it; sums and norms stay in float32.
"""

from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_outputs import BaseModelOutput, BaseModelOutputWithPooling

_BERT_LIKE = ("bert", "roberta", "xlm-roberta", "camembert")
# Private to torch. A build without oneDNN lacks them, and so may a later release.
_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported")


def accelerate(model: Any) -> None:
    """Give a transformers model the fast pass if it suits the model and the processor, and float32 otherwise."""
    if not _suits(model):
        model.float()
        return
    base = model.base_model
    # The vocabulary is most of a multilingual model. Left mapped from its file, only the rows in use take memory.
    vocabulary, base.embeddings.word_embeddings = base.embeddings.word_embeddings, None
    vocabulary.register_forward_hook(lambda _module, _ids, vectors: vectors.float())
    layers, base.encoder.layer = base.encoder.layer, nn.ModuleList()
    model.float()
    base.embeddings.word_embeddings = vocabulary
    with torch.no_grad():
        base.forward = _PackedEncoder(base, layers, first_token_only=base is not model)


def _suits(model: Any) -> bool:
    config = model.config
    if config.model_type == "deberta-v2":
        known = (
            getattr(config, "share_att_key", False)
            and set(config.pos_att_type or ()) == {"c2p", "p2c"}
            and getattr(config, "position_buckets", 0) > 0
            and not getattr(config, "conv_kernel_size", 0)
        )
    else:
        known = config.model_type in _BERT_LIKE and not config.is_decoder
    on_x86 = model.device.type == "cpu" and torch.cpu.get_capabilities().get("avx2")
    has_operators = all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS)
    return bool(known and config.hidden_act == "gelu" and on_x86 and has_operators)


def fastest_dtype() -> torch.dtype:
    # oneDNN also claims bfloat16 where it would emulate it, slower than float32.
    native = torch.cpu.get_capabilities().get("avx512_bf16") and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class _PackedLinear:
    """One or more linear layers side by side, through the operators that torch.compile itself emits."""

    def __init__(self, *layers: nn.Linear, gelu: bool = False) -> None:
        self._dtype = fastest_dtype()
        weight = torch.cat([layer.weight.to(self._dtype) for layer in layers])
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
        self._bias = torch.cat([layer.bias for layer in layers]).to(self._dtype)
        self._then: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")

    def __call__(self, rows: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows.to(self._dtype), self._weight, self._bias, *self._then)
        return result


class _PackedLayer:
    def __init__(self, layer: Any, heads: int, distances: Tensor | None) -> None:
        attention = layer.attention.self
        names = ("query", "key", "value") if distances is None else ("query_proj", "key_proj", "value_proj")
        self._heads = heads
        self._project = _PackedLinear(*(getattr(attention, name) for name in names))
        self._mix, self._mix_norm = (
            _PackedLinear(layer.attention.output.dense),
            layer.attention.output.LayerNorm.float(),
        )
        self._widen = _PackedLinear(layer.intermediate.dense, gelu=True)
        self._narrow, self._narrow_norm = _PackedLinear(layer.output.dense), layer.output.LayerNorm.float()
        self._scale = (attention.all_head_size / heads * (1 if distances is None else 3)) ** -0.5
        self._positions = None
        if distances is not None:
            queries, keys, _ = self._project(distances).view(len(distances), 3, heads, -1).permute(1, 2, 0, 3)
            self._positions = (queries.contiguous(), keys.flip(1).contiguous())

    def __call__(self, hidden: Tensor, runs: list[tuple[int, int]], keep: Tensor | None = None) -> Tensor:
        """`runs` are (texts, length) of neighbours of equal length. `keep` picks the rows that anyone will read."""
        projected = self._project(hidden).split([texts * length for texts, length in runs])  # type: ignore[no-untyped-call]
        attended = torch.cat([self._attend(rows, *run) for rows, run in zip(projected, runs, strict=True)])
        if keep is not None:
            hidden, attended = hidden[keep], attended[keep]
        hidden = self._mix_norm(hidden + self._mix(attended))
        result: Tensor = self._narrow_norm(hidden + self._narrow(self._widen(hidden)))
        return result

    def _attend(self, rows: Tensor, texts: int, length: int) -> Tensor:
        queries, keys, values = rows.view(texts, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        bias = None
        if self._positions:
            # DeBERTa's disentangled attention (He et al. 2021): content against relative position, both ways.
            position_queries, position_keys = self._positions
            bias = _by_distance(queries, position_keys) + _by_distance(keys, position_queries).mT
            bias *= self._scale
        attended = scaled_dot_product_attention(queries, keys, values, bias, scale=self._scale)
        return attended.transpose(1, 2).reshape(texts * length, -1)


def _by_distance(content: Tensor, positions: Tensor) -> Tensor:
    """Entry (i, j) is `content[i]` times the position vector j - i places after the middle one."""
    length, middle = content.size(2), positions.size(1) // 2
    scores = (content @ positions[:, middle - length + 1 : middle + length].mT).contiguous()
    # Each row starts one column further left, which a stride does without copying.
    strides = (scores.stride(0), scores.stride(1), 2 * length - 2, 1)
    return scores.as_strided((*scores.shape[:2], length, length), strides, length - 1)


class _PackedEncoder:
    def __init__(self, base: Any, layers: nn.ModuleList, *, first_token_only: bool) -> None:
        self._base = base
        self._first_token_only = first_token_only
        distances = _distance_embeddings(base) if base.config.model_type == "deberta-v2" else None
        self._layers = [_PackedLayer(layer, base.config.num_attention_heads, distances) for layer in layers]

    def __call__(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None, **_: Any
    ) -> Any:
        real = attention_mask.bool()
        lengths = real.sum(1)
        runs = [(len(list(same)), length) for length, same in groupby(lengths.tolist())]
        padded = self._base.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        hidden = padded[real]
        for layer in self._layers[:-1]:
            hidden = layer(hidden, runs)
        if self._first_token_only:
            padded = self._layers[-1](hidden, runs, keep=lengths.cumsum(0) - lengths).unsqueeze(1)
        else:
            padded[real] = self._layers[-1](hidden, runs)
        if pooler := getattr(self._base, "pooler", None):
            return BaseModelOutputWithPooling(last_hidden_state=padded, pooler_output=pooler(padded))
        return BaseModelOutput(last_hidden_state=padded)


def _distance_embeddings(base: Any) -> Tensor:
    """DeBERTa's embedding of each distance between two tokens, from the most negative to the most positive."""
    encoder = base.encoder
    relative = encoder.get_rel_pos(torch.empty(1, base.config.max_position_embeddings, 1))[0]
    buckets = torch.cat([relative[0].flip(0), relative[1:, 0]]) + encoder.position_buckets
    embeddings: Tensor = encoder.get_rel_embedding()[buckets.clamp(0, 2 * encoder.position_buckets - 1)]
    return embeddings
