"""Saves a small Llama with random weights in the given folder, for `gpu-check` to decode with."""

import json
import sys

import torch
import transformers

if __name__ == "__main__":
    torch.manual_seed(0)
    sizes = {"vocab_size": 1024, "hidden_size": 128, "intermediate_size": 256}
    config = transformers.LlamaConfig(num_hidden_layers=2, num_attention_heads=4, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(sys.argv[1])
    print(json.dumps({"transformers": transformers.__version__}))
