"""The changes to an example by which a network is probed."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ... import ops
from .evidence import Sight, radius
from .inputs import Inputs
from .nested import Path


class Changes:
    """They are the same in every run, and draw nothing from the global generator."""

    def __init__(self, example: Inputs) -> None:
        self.example, self.generator = example, torch.Generator().manual_seed(0)
        self.members = {cloud: rows.cpu() for cloud, rows in example.clouds().members().items()}

    def shuffled(self) -> Inputs:
        """The example in a new order and without ties, so that no two tensors agree by chance."""
        tables = _tables(self.example)
        points = tables[self.example.points]
        for members in self.members.values():
            cloud = points[self._permuted(members)]
            spread = 0.01 * radius(cloud[:, :3].double()) or 0.3
            cloud[:, :3] += (spread * self._noise(len(cloud), 3)).to(cloud)
            points[members] = cloud
        return _with_tables(self.example, tables)

    def reordered(self, inputs: Inputs, sights: dict[int, Sight]) -> Inputs:
        """With the points that are in sight exchanged among themselves."""
        tables = _tables(inputs)
        for cloud, sight in sights.items():
            rows = self._origins(tables[inputs.points], cloud, sight).unique()
            others = self._permuted(rows)
            for table in tables.values():
                table[rows] = table[others]
        return _with_tables(inputs, tables)

    def nudged(
        self, inputs: Inputs, sights: dict[int, Sight], share: float
    ) -> tuple[Inputs, Tensor]:
        """With one point in sight of each cloud moved, and its features changed; and which way."""
        tables, direction = _tables(inputs), F.normalize(self._noise(3), dim=0)
        points = tables[inputs.points]
        for cloud, sight in sights.items():
            row = self._origins(points, cloud, sight)[self.pick(len(sight.points))]
            length = share * radius(points[self.members[cloud], :3].double())
            for table in tables.values():
                step = share * (float(table[row].abs().max()) or 1) * self._noise(table.shape[1])
                if table is points:
                    step[:3] = length * direction
                table[row] += step.to(table)
        return _with_tables(inputs, tables), direction

    def pick(self, count: int) -> int:
        return int(torch.randint(count, (), generator=self.generator))

    def _origins(self, points: Tensor, cloud: int, sight: Sight) -> Tensor:
        """The input's rows that a stage's points come from, shifted and scaled or not."""
        members, sample = self.members[cloud], sight.points
        whole = points[members, :3].cpu().double()
        if not torch.isin(sample[:, 0], whole[:, 0]).all():
            scale = radius(whole) / (radius(sample) or 1)
            sample = (sample - sample.mean(0)) * scale + whole.mean(0)
        return members[ops.knn(whole[None], 1, sample[None]).flatten()]

    def _permuted(self, rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self.generator)]

    def _noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float64)


def _tables(inputs: Inputs) -> dict[Path, Tensor]:
    """A copy of each per-point argument, with a row for each point of the batch."""
    rows = {path: inputs.rows(path).detach() for path in inputs.per_point()}
    return {path: each.flatten(0, -2).clone() for path, each in rows.items() if each.numel()}


def _with_tables(inputs: Inputs, tables: dict[Path, Tensor]) -> Inputs:
    return inputs.with_rows(
        {path: tables[path].reshape(inputs.rows(path).shape) for path in tables}
    )
