"""The fast forward pass against the library's own, on tiny models with random weights."""

import subprocess
import sys

import pytest

# In a process of its own: torch must stay out of this one, and reads the processor's limits once.
SCRIPT = """
import copy, torch, transformers as t
from monitor.scorers.local.child.packed import accelerate

size = dict(vocab_size=50, hidden_size=32, num_hidden_layers=2, num_attention_heads=4, intermediate_size=64,
            initializer_range=0.2)
relative = dict(relative_attention=True, position_buckets=16, max_position_embeddings=64, share_att_key=True,
                pos_att_type=["p2c", "c2p"], norm_rel_ebd="layer_norm", position_biased_input=False,
                pooler_hidden_size=32)
torch.manual_seed(0)
ids = torch.randint(3, 50, (4, 60))
mask = (torch.arange(60) < torch.tensor([[60], [7], [7], [1]])).long()
for config in t.BertConfig(**size), t.XLMRobertaConfig(**size), t.DebertaV2Config(**size, **relative):
    for kind in t.AutoModel, t.AutoModelForSequenceClassification:
        plain = kind.from_config(config).eval()
        fast = copy.deepcopy(plain)
        accelerate(fast)
        with torch.inference_mode():
            gap = (plain(input_ids=ids, attention_mask=mask)[0] - fast(input_ids=ids, attention_mask=mask)[0]).abs()
        print(float((gap[mask.bool()] if gap.dim() == 3 else gap).max()))
"""


def test_without_bfloat16_it_computes_what_the_library_does(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    gaps = subprocess.run([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, check=True).stdout.split()
    assert list(map(float, gaps)) == pytest.approx([0] * 6, abs=1e-4)
