"""What the scripts in bench/ share: step servers, interleaved rounds, workloads and charts."""
