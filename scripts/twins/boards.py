"""`cnn` and `resnet`, with their channels last."""

from abc import abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import Batch, Json, Twin, linear


class Boards(Twin):
    inputs = ("planes",)

    def tensors(self, example: Json) -> Batch:
        position = {"planes": torch.tensor(example["inputs"][0]).view(8, 8, -1)}
        if "places" in example:
            places = torch.tensor(example["places"][0])
            position |= {"places": places, "move_mask": torch.zeros(len(places))}
            position["policy"] = torch.tensor(example["policy_targets"][0]).argmax()
        if "value_targets" in example:
            position["value"] = torch.tensor(example["value_targets"][0])
        return position

    def conv(self, name: str, x: Tensor) -> Tensor:
        own, inputs = self.under[f"{name}."], x.shape[1]
        size = round((own["weight"].shape[1] // inputs) ** 0.5)
        kernel = own["weight"].view(-1, size, size, inputs).permute(0, 3, 1, 2)
        moments = own["norm.running_mean"], own["norm.running_var"]
        x = F.conv2d(x, kernel, padding=size // 2)
        return F.batch_norm(x, *moments, own["norm.weight"], own["norm.bias"], self.training)

    @abstractmethod
    def trunk(self, planes: Tensor) -> Tensor:
        """`[positions, filters, 8, 8]`"""

    def heads(self, batch: Batch) -> list[Tensor]:
        w, x, heads = self.weights, self.trunk(batch["planes"].permute(0, 3, 1, 2)), []
        if "policy." in self.under:
            squares = linear(w, "policy.squares", x.flatten(2).mT)
            sources, destinations = squares.chunk(2, -1)
            pairs = sources @ destinations.mT * x.shape[1] ** -0.5 + w["policy.pair_bias"]
            heads.append(pairs.flatten(1).float())
        if "value." in self.under:
            hidden = F.relu(self.conv("value.conv", x)).permute(0, 2, 3, 1).flatten(1)
            heads.append(linear(w, "value.out", F.relu(linear(w, "value.hidden", hidden))).float())
        return heads

    def judge(self, heads: list[Tensor], batch: Batch) -> Tensor:
        logits, loss = heads[0], heads[0].new_zeros(())
        if "policy" in batch:
            if self.config.get("legal_only", True):
                logits = logits.gather(1, batch["places"]) + batch["move_mask"]
            loss = loss + F.cross_entropy(logits, batch["policy"])
        if "value" in batch:
            value_loss = F.binary_cross_entropy_with_logits(heads[-1], batch["value"])
            loss = loss + self.config["value_weight"] * value_loss
        return loss


class Cnn(Boards):
    def trunk(self, planes: Tensor) -> Tensor:
        x = planes
        for layer in range(len(self.config["filters"])):
            x = F.relu(self.conv(f"layers.{layer}", x))
        return x


class Resnet(Boards):
    def trunk(self, planes: Tensor) -> Tensor:
        w, skip = self.weights, F.relu(self.conv("stem", planes))
        for name in (f"blocks.{block}" for block in range(self.config["blocks"])):
            x = self.conv(f"{name}.conv2", F.relu(self.conv(f"{name}.conv1", skip)))
            squeezed = F.relu(linear(w, f"{name}.squeeze", x.mean((2, 3))))
            gates = torch.sigmoid(linear(w, f"{name}.excite", squeezed))
            skip = F.relu(skip + x * gates[..., None, None])
        return skip
