"""The fast forward pass against the library's own in float32, on small models with random weights."""

import json
import subprocess
import sys

import pytest

# In a process of its own: torch must stay out of this one, and reads the processor's limits once.
SCRIPT = """
import copy, json, sys, torch, transformers as t
from monitor.scorers.local.child import packed

if sys.argv[1] == "no operators":
    torch.ops.mkldnn = object()
if sys.argv[1] == "bfloat16":
    packed.fastest_dtype = lambda: torch.bfloat16
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        # Torch's portable product stands in for oneDNN's, so that the rest of the path is tested on any processor.
        def linear(rows, weight, bias, then, *_):
            product = torch.nn.functional.linear(rows, weight, bias)
            return torch.nn.functional.gelu(product) if then == "gelu" else product

        torch.ops.mkldnn._reorder_linear_weight, torch.ops.mkldnn._linear_pointwise = lambda weight, _: weight, linear

size = dict(vocab_size=50, hidden_size=32, num_hidden_layers=2, num_attention_heads=4, intermediate_size=64,
            initializer_range=0.2)
relative = dict(relative_attention=True, position_buckets=16, max_position_embeddings=64, share_att_key=True,
                pos_att_type=["p2c", "c2p"], norm_rel_ebd="layer_norm", position_biased_input=False,
                pooler_hidden_size=32)
torch.manual_seed(0)
ids = torch.randint(3, 50, (4, 60))
mask = (torch.arange(60) < torch.tensor([[60], [7], [7], [1]])).long()
errors = []
for config in t.BertConfig(**size), t.XLMRobertaConfig(**size), t.DebertaV2Config(**size, **relative):
    for kind in t.AutoModel, t.AutoModelForSequenceClassification:
        plain = kind.from_config(config).eval()
        for name, weights in plain.named_parameters():
            if name.endswith("bias"):  # they start at zero, which would hide a lost one
                torch.nn.init.normal_(weights, std=0.2)
        fast = copy.deepcopy(plain)
        packed.accelerate(fast)
        with torch.inference_mode():
            expected, found = (model(input_ids=ids, attention_mask=mask)[0] for model in (plain, fast))
        if expected.dim() == 3:
            expected, found = expected[mask.bool()], found[mask.bool()]
        errors.append(float((found - expected).norm() / expected.norm()))
print(json.dumps(errors))
"""


def relative_errors(mode):
    return json.loads(subprocess.run([sys.executable, "-c", SCRIPT, mode], stdout=subprocess.PIPE, check=True).stdout)


def test_in_float32_it_computes_what_the_library_does(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert relative_errors("float32") == pytest.approx([0] * 6, abs=1e-5)


def test_in_bfloat16_it_differs_from_the_library_by_rounding_alone():
    errors = relative_errors("bfloat16")
    # Rounding to 8 bits gives 0.004 to 0.018 here. The lower bound shows that bfloat16 was really used.
    assert len(errors) == 6 and all(1e-4 < error < 0.03 for error in errors), errors


def test_a_torch_without_the_private_operators_gives_the_librarys_own_pass():
    assert relative_errors("no operators") == [0] * 6
