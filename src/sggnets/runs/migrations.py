"""Brings the `config.json` of every released format up to the present one, a step at a time.

The values here are what those releases did. They stay as they are when a default changes.
"""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]

FORMAT_VERSION = 3


def migrate(content: Content) -> Content:
    version = content.pop("format_version", None)
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"this release reads run formats 1 to {FORMAT_VERSION}, and the file has {version}"
        )
    for step in _STEPS[version - 1 :]:
        step(content)
    if content["model"] in ("sggnet", "sggnet-large") and content["architecture_version"] == 1:
        _from_first_sggnet(content)
    return content


def _keep_option(content: Content, name: str, value: Any) -> None:
    """Resuming and fine-tuning go by the training options, so those get it too."""
    content["model_options"][name] = value
    training = content["training"]
    training["model_options"] = (training.get("model_options") or {}) | {name: value}


def _from_1(content: Content) -> None:
    """Its `sggnet` segmenters have no context."""
    task = content["model_options"].get("task")
    if content["model"].startswith("sggnet") and task == "part-segmentation":
        _keep_option(content, "context", False)


def _defaults_in_2(model: str, task: str) -> Content:
    classify, parts = task == "classification", task == "part-segmentation"
    levels = (
        [768, 192, 48] if classify else [2048, 512, 128, 32] if parts else [4096, 1024, 256, 64]
    )
    sggnet = {"skip": 0.1, "levels": levels, "context": parts}
    centres = [1024, 512, 256, 128] if classify else [512, 256, 128, 64]
    networks: dict[str, Content] = {
        "sggnet": sggnet | {"width": 128, "blocks": 1},
        "sggnet-large": sggnet | {"width": 192, "blocks": 2},
        "dgcnn": {"k": 40 if parts else 20, "first_graph": "points", "widened_graphs": True},
        "pointnet2": {"multi_scale": classify or parts},
        "riconvpp": {"centres": centres, "axis_k": 64},
    }
    plugin = {"sgg_k": 30, "sgg_components": ["d", "theta", "phi"], "sgg_aggregation": "max"}
    plugin |= {"sgg_depth": 1, "sgg_as_printed": False}
    return networks.get(model.removeprefix("sgg-"), {}) | (plugin if "sgg-" in model else {})


def _from_2(content: Content) -> None:
    """Its options left the defaults out, and half of its pipeline stood among those of training."""
    model, training, old = content["model"], content["training"], content.pop("preprocessing")
    given = {name: value for name, value in content["model_options"].items() if value is not None}
    task = given.get("task", "classification")
    if task != "scene-segmentation" and model.endswith("pointnet2"):  # It was ignored.
        given.pop("multi_scale", None)
        (training.get("model_options") or {}).pop("multi_scale", None)
    content["model_options"] = {"task": task} | _defaults_in_2(model, task) | given
    if given.get("sgg_as_printed"):
        _keep_option(content, "sgg_printed_pairing", "distance")
    content["pipeline"] = {
        "points": old["points"],
        "features": old["features"],
        "up": training.get("up") or old["up"],
        "units": old["units"] or training.get("units", "m"),
        "columns": training.get("columns"),
        "label_field": training.get("label_field"),
        "noise_classes": [code for code in (7, 18) if str(code) not in content["class_names"]],
        "unit_length": old["scale"],
        "radii": old["radii"],
        "tiling": old["tile"] and {"diameter": old["tile"], "upright": old["columns"]},
    }
    content["data"] |= {key: training.get(key) for key in ("subset", "hold_out", "ignore_labels")}
    # Strays now change the prepared clouds, so a resumed run knows its data by their signatures.
    content["data"]["fingerprint"] = None
    content |= {"architecture_version": 1, "checksummed": False}


def _from_first_sggnet(content: Content) -> None:
    for option in ("guess_up", "any_density"):
        _keep_option(content, option, False)
    content["architecture_version"] = 2


_STEPS: list[Callable[[Content], None]] = [_from_1, _from_2]
