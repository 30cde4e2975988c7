"""Train a tiny language model on a dataset, on the CPU, and resume where it stopped.

python examples/train.py DATASET --steps 30 --checkpoint run.pt
"""

import argparse
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

import corpusops

WIDTH = 48


class Model(nn.Module):
    def __init__(self, vocab_size: int, block_size: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, WIDTH)
        self.positions = nn.Embedding(block_size, WIDTH)
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocab_size))

    def forward(self, input_ids: torch.Tensor, position_ids: torch.Tensor) -> torch.Tensor:
        hidden = self.tokens(input_ids) + self.positions(position_ids)
        # Positions restart with each document, so a token attends within its own and no other.
        document = (position_ids == 0).cumsum(dim=1)
        mask = (document[:, :, None] == document[:, None, :]).tril()
        query, key, value = self.project(hidden).chunk(3, dim=-1)
        return self.head(hidden + functional.scaled_dot_product_attention(query, key, value, mask))


def loss_of(model: Model, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    """Labels line up with the inputs, so the output at each place meets the next place's label."""
    logits = model(batch["input_ids"], batch["position_ids"])
    return functional.cross_entropy(logits[:, :-1].flatten(0, 1), batch["labels"][:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="an output location or a recipe")
    parser.add_argument("--steps", type=int, default=30, help="the step to stop at")
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path, help="resume from this file, and save to it")
    args = parser.parse_args()

    data = corpusops.load(args.dataset)
    loader = corpusops.Loader(data["train"], args.batch_size, seed=0)
    torch.manual_seed(0)
    model = Model(data.manifest.tokenizer.vocab_size, data.manifest.settings.block_size)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if args.checkpoint and args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint).items():
            parts[name].load_state_dict(state)

    batches = islice(loader.torch(num_workers=2), max(args.steps - loader.step, 0))
    for step, batch in enumerate(batches, loader.step):
        loss = loss_of(model, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item():.4f}")

    if args.checkpoint:
        torch.save({name: part.state_dict() for name, part in parts.items()}, args.checkpoint)


if __name__ == "__main__":
    main()
