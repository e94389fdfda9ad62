"""What a map holds, its file, its verdict and its exports."""
