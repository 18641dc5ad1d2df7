"""Clouds, files and small networks that several test files use."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

SHARED = Path(__file__).parent.parent.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real data")

# Training options that take about a second.
QUICK = {"points": 64, "epochs": 2, "batch_size": 8, "quiet": True}


def clouds(batch, size, dtype=torch.float64, seed=0):
    """Lopsided clouds without ties."""
    generator = torch.Generator().manual_seed(seed)
    points = torch.rand(batch, size, 3, generator=generator, dtype=torch.float64) ** 2 - 0.33
    return (points * (0.5 + torch.rand(batch, 1, 3, generator=generator))).to(dtype)


def rotation(seed=0):
    return Rotation.random(random_state=seed).as_matrix()


def moved(points, seed=0):
    """Turned and shifted in float64."""
    return (points.double() @ torch.from_numpy(rotation(seed)).to(points.device) + 0.7).to(
        points.dtype
    )


def scramble_norms(module):
    """Give every norm scales of both signs, and statistics that are not the initial ones.

    No branch then starts at zero: neither a residual one, nor that of DGCNN's alignment.
    """
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            with torch.no_grad():
                norm.weight.uniform_(0.5, 1.5).mul_(torch.randn_like(norm.weight).sign())
                norm.bias.normal_(0, 0.3)
                norm.running_mean.normal_(0, 0.1)
                norm.running_var.uniform_(0.2, 0.6)
    for linear in module.modules():
        if isinstance(linear, torch.nn.Linear) and not linear.weight.any():
            torch.nn.init.normal_(linear.weight, std=0.01)
    return module


def _grid(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def _prism(ring, heights):
    return np.array([(x, y, z) for x, y in ring for z in heights])


def _circle(count, radius=1.0):
    angles = np.arange(count) * 2 * np.pi / count
    return radius * np.stack([np.cos(angles), np.sin(angles)], 1)


def symmetric_shapes():
    """Shapes whose principal axes, neighbours and farthest points all tie."""
    line = np.linspace(-1, 1, 10)
    corners = _circle(6)
    hexagon = np.concatenate(
        [corners + t / 8 * (np.roll(corners, 1, 0) - corners) for t in range(8)]
    )
    faces = np.concatenate([0.85 * hexagon, _circle(36, 0.62)])
    walls = np.concatenate([hexagon, _circle(36, 0.5)])
    turns, heights = np.arange(1024) * np.pi * (3 - 5**0.5), 1 - (2 * np.arange(1024) + 1) / 1024
    widths, latitudes = np.sqrt(1 - heights**2), np.linspace(0, np.pi, 26)[1:-1]
    return {
        "cube lattice": _grid(line, line, line),
        "cylinder": _prism(_circle(48), np.linspace(-1.5, 1.5, 24)),
        "spiral sphere": np.stack([widths * np.cos(turns), widths * np.sin(turns), heights], 1),
        "globe": np.concatenate([_prism(_circle(40, np.sin(a)), [np.cos(a)]) for a in latitudes]),
        "plate": _grid(np.linspace(-1, 1, 32), np.linspace(-1, 1, 32), [0.0]),
        "nut": np.concatenate(
            [_prism(walls, np.linspace(-0.4, 0.4, 10)), _prism(faces, [-0.4, 0.4])]
        ),
    }


def blob(kind, random, size=100):
    """A "rod" or a "disc", which any network tells apart at once."""
    return random.normal(size=(size, 3)) * {"rod": (1, 0.1, 0.1), "disc": (1, 1, 0.05)}[kind]


def write_classes(folder, count=8, seed=0):
    random = np.random.default_rng(seed)
    for kind in ("rod", "disc"):
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            np.save(folder / kind / f"{number}.npy", blob(kind, random))
    return folder


def lollipop(random, size=200):
    """Points, and labels 7 for the stick and 30 for the ball."""
    ball = random.normal(size=(size // 2, 3))
    ball = 0.3 * ball / np.linalg.norm(ball, axis=1, keepdims=True) + (0, 0, 1.3)
    stick = random.uniform((-0.02, -0.02, -0.5), (0.02, 0.02, 1), (size - len(ball), 3))
    return np.concatenate([ball, stick]), np.repeat([30, 7], [len(ball), len(stick)])


def room(random, size=3000, width=4.0):
    """Points, and labels 2 for the floor and 6 for a wall."""
    floor = random.uniform(0, (width, width, 0.01), (size // 2, 3))
    wall = random.uniform(0, (width, 0.01, 2), (size - len(floor), 3))
    return np.concatenate([floor, wall]), np.repeat([2, 6], [len(floor), len(wall)])


def write_labelled_tables(folder, make, count, seed=0):
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    for number in range(count):
        table = np.column_stack(make(random))
        np.savetxt(folder / f"{number}.csv", table, "%.6f", ",", header="x,y,z,label", comments="")
    return folder


def lattice(batch, size, channels=3):
    """Small whole numbers: exact arithmetic, with ties and duplicates everywhere."""
    return torch.randint(5, (batch, size, channels)).float()


def degenerate_clouds():
    points = clouds(1, 40)[0]
    centred = points - points.mean(0)
    return {
        "ordinary": points,
        "duplicates": points[:8].repeat(5, 1),
        "one point": torch.ones_like(points),
        "a point at the centroid": torch.cat([centred, centred[:1] * 0]),
        "collinear": points[:, :1] * torch.tensor([1.0, 2.0, -1.0]),
        "flat": points * torch.tensor([1.0, 1.0, 0.0]),
    }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        with h5py.File(path, "w") as file:
            file.update(content)
    elif isinstance(content, np.ndarray):
        np.savetxt(
            path, content, "%.6f", "," if "modelnet" in str(path.parent.parent.name) else " "
        )
    else:
        path.write_text(content)
