"""PyTorch's side of compare_ddp.py: one DDP rank that serves the requests of step_server.py.

mpirun only starts the ranks. They talk through gloo, over loopback.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

from peers.torch_training import TorchTraining
from support.step_server import Figures


def step_on_all_ranks(training: TorchTraining) -> list[Figures]:
    distributed.barrier()
    ranks: list[Figures] = [{}] * distributed.get_world_size()
    distributed.all_gather_object(ranks, training.step())
    return ranks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset")
    parser.add_argument("batch", type=int)
    parser.add_argument("threads", type=int)
    parser.add_argument("folder", type=Path)
    parser.add_argument("bucket_mib", type=int)
    parser.add_argument("--zero", action="store_true", help="use ZeroRedundancyOptimizer")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting = (args.folder / f"gloo{args.bucket_mib}{args.zero}").resolve().as_uri()
    distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=size)
    training = TorchTraining(args.preset, args.batch, args.folder, rank)
    training.model = DistributedDataParallel(
        training.model,
        bucket_cap_mb=args.bucket_mib,
        gradient_as_bucket_view=True,
        static_graph=True,
    )
    if args.zero:
        training.optimizer = ZeroRedundancyOptimizer(
            training.model.parameters(),
            torch.optim.AdamW,
            parameters_as_bucket_view=True,
            lr=training.optimizer.defaults["lr"],
            fused=training.optimizer.defaults["fused"],
        )

    if rank == 0:
        print("ready", flush=True)
    for request in sys.stdin:
        mode, steps = request.split()
        if mode != "parallel":
            raise SystemExit(f"there is no mode {mode}")
        reply = [step_on_all_ranks(training) for _ in range(int(steps))]
        if rank == 0:
            print(json.dumps(reply), flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
