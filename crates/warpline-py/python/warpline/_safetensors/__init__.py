"""The interface of the `safetensors` package, as far as it needs no PyTorch."""
