"""Fits y = 3x + 2 with DistributedDataParallel. Each rank sees its own data, and all end with one model.

    berth run --gang 2 --strategy STRICT_SPREAD -- torchrun train.py
"""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
else:
    device = torch.device("cpu")

dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, size = dist.get_rank(), dist.get_world_size()

torch.manual_seed(rank)
line = torch.nn.Linear(1, 1).to(device)
model = DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(100):
    x = torch.randn(32, 1, device=device)
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 2).backward()
    optimizer.step()

node = os.environ.get("BERTH_NODE", "this machine")
print(f"rank {rank} of {size} on {node}: y = {line.weight.item():.3f}x + {line.bias.item():.3f}")
dist.destroy_process_group()
