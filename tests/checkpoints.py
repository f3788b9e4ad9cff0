"""A Hugging Face model's folder."""

import json

import numpy as np
from safetensors.numpy import save_file


def save_tiny_llama(folder, dtype=np.float32, prefix="", **more):
    """Written without transformers, whose models take seconds to import."""
    sizes = {"vocab_size": 32, "hidden_size": 8, "intermediate_size": 24}
    config = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2, **sizes}
    (folder / "config.json").write_text(json.dumps(config | more))
    layer = {f"self_attn.{name}_proj": (8, 8) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (24, 8), "mlp.up_proj": (24, 8), "mlp.down_proj": (8, 24)}
    layer |= {"input_layernorm": (8,), "post_attention_layernorm": (8,)}
    shapes = {"embed_tokens": (32, 8), "norm": (8,)}
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    draw = np.random.default_rng(0).standard_normal
    weights = {f"{prefix}{name}.weight": draw(size).astype(dtype) for name, size in shapes.items()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
