"""Builds the API reference from the docstrings, into the folder that is its argument."""

import inspect
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path

from pdoc import doc, render
from torch import nn

import sggnets
from sggnets.training.config import TrainConfig

PUBLIC_MODULES = ["sggnets", "sggnets.nn", "sggnets.ops", "sggnets.transforms", "sggnets.testing"]
# Classes that public functions return, or whose fields they take as keywords.
OTHER_CLASSES = {
    "sggnets.inference.predictor": ["Predictor"],
    "sggnets.training.config": ["TrainConfig"],
    "sggnets.models.base": ["ModelConfig", "PointNetwork"],
    "sggnets.data.loader": ["PointDataset"],
    "sggnets.catalogue.matching": ["Catalogue"],
    "sggnets.catalogue.results": ["Match", "Candidate"],
    "sggnets.io.cloud": ["Cloud"],
}


def read_modules() -> dict[str, doc.Module]:
    # pdoc reads a module's dictionary, where names that are imported on first use never arrive.
    vars(sggnets).update({name: getattr(sggnets, name) for name in sggnets.__all__})
    modules = {name: doc.Module(import_module(name)) for name in [*PUBLIC_MODULES, *OTHER_CLASSES]}
    for name, classes in OTHER_CLASSES.items():
        modules[name].members = {each: modules[name].members[each] for each in classes}
    others = [f"{module}.{name}" for module, names in OTHER_CLASSES.items() for name in names]
    links = "".join(f"\n- `{name}`" for name in [*PUBLIC_MODULES[1:], *others])
    modules["sggnets"].docstring += f"\n\nOn other pages:\n{links}"
    options = modules[TrainConfig.__module__].members["TrainConfig"].members
    del options["__init__"]  # It would list them all again.
    for option in fields(TrainConfig):
        options[option.name].docstring = "*{group}.* {help}".format_map(option.metadata)
    for module in modules.values():
        for each in module.classes:
            if issubclass(each.obj, nn.Module):
                drop_pytorchs_docstrings(each)
    return modules


def drop_pytorchs_docstrings(network: doc.Class) -> None:
    """They would stand under every constructor and `forward` that has none of its own."""
    inherited = {inspect.getdoc(nn.Module.__init__), inspect.getdoc(nn.Module.forward)}
    for member in network.members.values():
        if member.docstring in inherited:
            member.docstring = ""


def build(folder: Path) -> None:
    render.configure(docformat="google", math=True, show_source=False)
    modules = read_modules()
    pages = {
        f"{name.replace('.', '/')}.html": render.html_module(module, modules)
        for name, module in modules.items()
    }
    pages |= {"index.html": render.html_index(modules), "search.js": render.search_index(modules)}
    for name, text in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    print(f"Open {folder / 'index.html'}")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
