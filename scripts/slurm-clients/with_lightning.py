"""Lightning: two nodes find each other by Slurm's variables, and a signal makes them checkpoint and requeue."""

import os
import subprocess
import sys
import time
from pathlib import Path

import lightning
import torch


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def on_train_start(self):
        Path(f"began-{self.global_rank}").write_text(str(self.global_step))

    def on_train_batch_start(self, *_):
        # Lightning saves inside its signal handler, which hangs if one rank is already in the next exchange.
        if self.global_step == 25 and "SLURM_RESTART_COUNT" not in os.environ:
            Path(f"waits-{self.global_rank}").touch()
            while not self.trainer.received_sigterm:
                time.sleep(0.05)

    def training_step(self, batch, _):
        return (self.layer(batch) - 3 * batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def train():
    trainer = lightning.Trainer(
        accelerator="cpu", num_nodes=2, devices=1, strategy="ddp", max_steps=100, logger=False, enable_progress_bar=False
    )
    trainer.fit(Line(), torch.utils.data.DataLoader(torch.rand(40, 1)))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def slurm(*words):
    return subprocess.check_output(words, text=True).strip()


def state_of(job):
    return slurm("sacct", "--noheader", "--format=State", "--jobs", job)


def submit():
    options = ["--parsable", "--nodes=2", "--ntasks-per-node=1", "--output=lightning.out"]
    job = slurm("sbatch", *options, f"--wrap=srun python {__file__} train")
    while len(list(Path().glob("waits-*"))) < 2:
        assert state_of(job) in ("PENDING", "RUNNING"), Path("lightning.out").read_text()
        time.sleep(0.5)
    slurm("scancel", "--signal=USR1", job)
    while state_of(job) in ("PENDING", "RUNNING"):
        time.sleep(0.5)
    assert state_of(job) == "COMPLETED", Path("lightning.out").read_text()
    step = int(Path("began-1").read_text())
    assert step > 0, Path("lightning.out").read_text()
    print(f"Lightning {lightning.__version__}: {job} requeued itself on two nodes, and resumed from step {step}")


if __name__ == "__main__":
    train() if sys.argv[1:] else submit()
