"""The inputs for which release 0.2.0's answers are recorded in `runs/released`.

`configs.json` has the `config.json` that it wrote for each of `CASES`. Their weights would fill the
repository, so `write_run` draws them from seeds. Nothing here may change.
"""

import json
import zlib

import numpy as np
import safetensors.torch
import torch

import sggnets
from sggnets.io.cloud import Cloud
from sggnets.runs.folder import read_config

BACKBONES = ["pointnet2", "dgcnn", "riconvpp", "parot"]
NETWORKS = ["sggnet", "sggnet-large", *BACKBONES, *(f"sgg-{name}" for name in BACKBONES)]
SCENE = {"task": "scene-segmentation", "tile": 3.0}
TASKS = {"classes": {"task": "classification"}, "parts": {"task": "part-segmentation"}}
CASES = {
    f"{network}-{name}": {"model": network, **options}
    for network in NETWORKS
    for name, options in (TASKS | {"scenes": SCENE}).items()
} | {
    "size-and-up": {**TASKS["classes"], "keep_scale": True, "units": "cm", "upright": True},
    "y-up-backbone": {**TASKS["classes"], "model": "dgcnn", "up": "y", "features": ["normals"]},
    "invariant-backbone": {**TASKS["parts"], "model": "sgg-dgcnn", "invariant": True},
    "as-printed": {
        **TASKS["classes"],
        "model": "sgg-dgcnn",
        "model_options": {"sgg_as_printed": True},
    },
    "all-features": {**TASKS["parts"], "features": ["normals", "colour", "intensity", "position"]},
    "y-up-scenes": {**SCENE, "up": "y", "features": ["colour", "position"]},
    "free-scenes": {**SCENE, "upright": False},
}


def shape(seed, size=300):
    """A bent, lopsided tube with every kind of field."""
    random = np.random.default_rng(seed)
    along, around = random.random(size), random.uniform(0, 2 * np.pi, size)
    normals = np.stack([np.zeros(size), np.cos(around), np.sin(around)], 1)
    spine = np.stack([3 * along, along**2, 0.5 * along**3], 1) * random.uniform(0.8, 1.2, 3)
    fields = dict(zip(("nx", "ny", "nz"), normals.T, strict=True))
    fields |= {name: random.integers(256, size=size) for name in ("red", "green", "blue")}
    fields |= {"intensity": (1 + seed) * 500 * along, "label": (3 * along).astype(int)}
    return Cloud(spine + normals * (0.3 + 0.3 * along[:, None]), fields)


def write_shapes(folder):
    for number in range(4):
        cloud = shape(number)
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        np.savez(folder / "ab"[number % 2] / f"{number}.npz", points=cloud.rows, **cloud.fields)
    return folder


def write_run(folder, config):
    """With the statistics of real inputs in its norms, so that the output depends on the cloud."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    options = config["model_options"]
    network = read_config(folder).create_model().eval()
    with torch.no_grad():
        for name, weight in network.named_parameters():
            draws = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, weight.shape)
            weight.copy_(torch.from_numpy(draws) / weight[0].numel() ** 0.5)
        for norm in network.modules():
            if isinstance(norm, torch.nn.BatchNorm1d):
                norm.train().momentum = 1.0
        points = torch.tensor(np.array([shape(seed, 64).rows for seed in range(10, 18)])).float()
        channels = 3 * options["normals"] + options["num_features"]
        features = np.random.default_rng(0).random((8, 64, channels), np.float32)
        network((points - points.mean(1, keepdim=True)) / 2, torch.from_numpy(features))
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    return folder


def answers(run, size=300):
    """A classifier's probabilities; or each point's label plus half its confidence."""
    results = sggnets.load(run, "cpu").predict_many(shape(seed, size) for seed in (5, 6))
    return np.concatenate(
        [
            each.probabilities if hasattr(each, "label") else each.labels + 0.5 * each.confidence
            for each in results
        ],
        dtype=np.float32,
    )
