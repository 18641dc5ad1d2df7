import pytest
import torch
from helpers import clouds, scramble_norms

from sggnets import create_model
from sggnets.models.transfer import copy_weights, options_for_widening
from sggnets.names import TASKS


def trained(name, classes=4, **options):
    return scramble_norms(create_model(name, classes, **options)).double()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["pointnet2", "dgcnn", "riconvpp", "parot"])
def test_widening_keeps_the_outputs_and_the_plugin_learns(name, task):
    options = {"task": task, "normals": task == TASKS[1], "num_features": 1}
    source = trained(name, **options).eval()
    wide = trained(f"sgg-{name}", **options, **options_for_widening(name, f"sgg-{name}"))
    random_state = torch.get_rng_state()
    assert copy_weights(source, wide) == []
    assert wide.training
    assert torch.equal(torch.get_rng_state(), random_state)

    inputs = clouds(2, 48), torch.randn(2, 48, source.config.feature_channels), torch.arange(2)
    with torch.no_grad():
        torch.testing.assert_close(wide.eval()(*inputs), source(*inputs), rtol=1e-9, atol=1e-9)

    # The first step moves the new columns off zero, and the second reaches the plugin.
    optimiser = torch.optim.SGD(wide.parameters(), 1e-3)
    for _ in range(2):
        optimiser.zero_grad()
        wide(*inputs).sin().mean().backward()
        optimiser.step()
    plugin = [weight for key, weight in wide.named_parameters() if "sgg." in key]
    assert plugin
    assert all(weight.grad.any() for weight in plugin)


@pytest.mark.parametrize(("classes", "same_classes"), [(7, True), (4, False)])
def test_other_classes_are_left_to_the_caller(classes, same_classes):
    source, target = trained("sggnet"), trained("sggnet", classes)
    output = {key: tensor.clone() for key, tensor in target.state_dict().items() if "head.1" in key}
    assert copy_weights(source, target, same_classes=same_classes) == []
    torch.testing.assert_close(target.state_dict(), source.state_dict() | output, rtol=0, atol=0)


def test_layers_that_do_not_fit_are_named():
    wider_input = trained("sgg-dgcnn", num_features=2)
    assert copy_weights(trained("dgcnn"), wider_input) == ["convs.0.chain.0.linear"]
    readers = [*(f"convs.{number}.chain.0.linear" for number in (1, 2, 3)), "fuse.linear"]
    assert copy_weights(trained("sgg-dgcnn"), trained("dgcnn")) == readers
    assert copy_weights(trained("sgg-dgcnn"), trained("sgg-dgcnn", sgg_widths=[8])) == readers


def test_a_trained_plugin_is_copied_too():
    source, target = trained("sgg-riconvpp"), trained("sgg-riconvpp")
    assert copy_weights(source, target) == []
    torch.testing.assert_close(target.state_dict(), source.state_dict(), rtol=0, atol=0)
