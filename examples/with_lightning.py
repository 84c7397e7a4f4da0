"""A network trained by Lightning on curvbench's batches, and then scored by curvbench.

pip install lightning
python examples/with_lightning.py sphere/heat --epochs 30
"""

import argparse

import lightning
import torch
from my_model import MyModel

import curvbench


class Surrogate(lightning.LightningModule):
    def __init__(self, data, lr=0.005, batch_size=8):
        super().__init__()
        self.data, self.lr, self.batch_size = curvbench.TorchDataset(data), lr, batch_size
        self.validation = curvbench.TorchDataset(data, "validation")
        self.network = MyModel(self.data.in_channels, self.data.out_channels)

    def train_dataloader(self):
        """One epoch. Lightning would not move a geometry, so `steps` is told the device."""
        return self.data.steps(self.batch_size, device=self.device)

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
        reload_dataloaders_every_n_epochs=1,  # `steps` goes through the data once.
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
