"""A network trained by Lightning on curvbench's batches, and then scored by curvbench.

pip install lightning
python examples/with_lightning.py sphere/heat --epochs 30
"""

import argparse

import lightning
import numpy as np
import torch
from my_model import MyModel

import curvbench


class Epochs:
    """`steps` goes through the data once, and Lightning wants to start again for each epoch."""

    def __init__(self, surrogate):
        self.surrogate = surrogate

    def __iter__(self):
        own = self.surrogate
        order = np.random.default_rng([torch.initial_seed(), own.current_epoch])
        return own.data.steps(own.batch_size, order, own.device)  # Lightning moves no geometry.


class Surrogate(lightning.LightningModule):
    def __init__(self, data, lr=0.005, batch_size=8):
        super().__init__()
        self.data, self.lr, self.batch_size = curvbench.TorchDataset(data), lr, batch_size
        self.validation = curvbench.TorchDataset(data, "validation")
        self.network = MyModel(self.data.in_channels, self.data.out_channels)

    def train_dataloader(self):
        return Epochs(self)

    def training_step(self, batches):
        """A step may gather its samples from several shapes, with a batch for each."""
        return sum(
            batch["share"] * self.data.loss(self.network(batch["x"], batch["geometry"]), batch)
            for batch in batches
        )

    def on_train_epoch_end(self):
        scores = self.validation.score(self.network)
        self.log("validation", scores[self.validation.metric], prog_bar=True)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.lr)
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_epochs)
        return [optimizer], [cosine]


def train(data, epochs, seed=0):
    torch.manual_seed(seed)
    surrogate = Surrogate(data)
    trainer = lightning.Trainer(
        max_epochs=epochs,
        gradient_clip_val=1.0,
        devices=1,
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(surrogate)
    return surrogate.network


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("task", help="a task's name, or a dataset's path")
    parser.add_argument("--epochs", type=int, default=30)
    asked = parser.parse_args()
    network = train(asked.task, asked.epochs)
    print(curvbench.evaluate(network, task=asked.task, name="lightning", out="runs"))
