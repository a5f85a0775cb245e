"""What `warpline.torch` is made of. Each module here imports PyTorch."""
