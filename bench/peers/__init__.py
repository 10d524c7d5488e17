"""The PyTorch twins of the benchmarks, which the scripts in bench/ time beside retape."""
