"""Bare matrices in .npy and .safetensors, and the lists that give them words."""
