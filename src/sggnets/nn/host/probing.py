"""Finds out how to read each stage, by running copies of the network on changed examples."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import InputError
from .candidates import (
    Candidate,
    Hints,
    find_candidates,
    likeliest_features,
    possible_layouts,
    same_clouds,
)
from .changes import Changes
from .evidence import Evidence, Sight
from .inputs import Inputs, has_size
from .layouts import to_rows
from .locate import INPUT_POINTS, SELECTIONS, Call, Reading
from .nested import Path, float_tensors, replaced, subscripts, tensors
from .scratch import scratch_copy, seeded

# Nudges, as shares of a cloud's radius. Small ones leave samples and neighbours as they were;
# large ones get through rounding and voxels.
_NUDGES = (1e-4, 1e-3, 1e-4, 1e-2, 1e-3, 5e-2)
_MOST_SHUFFLES, _NUDGES_PER_SHUFFLE = 18, 4

# A stage, and which of its calls.
Site = tuple[str, int]
# A site, and which of its candidates.
_Key = tuple[Site, int]
_Sights = dict[_Key, dict[int, Sight]]
_See = Callable[[Inputs], _Sights]


@dataclass
class _Trial:
    """The candidates for one call of a stage, with the evidence for each."""

    features: Tensor
    candidates: list[Candidate]
    evidence: list[Evidence] = field(default_factory=list)
    winner: Candidate | None = None

    def open(self) -> list[int]:
        if self.winner is not None:
            return []
        return [number for number, each in enumerate(self.evidence) if not each.rejected]

    def decide(self) -> None:
        accepted = [number for number in self.open() if self.evidence[number].accepted]
        if accepted:
            best = max(self.evidence[number].strength for number in accepted)
            # A shifted copy of the points does as well as they do; the earlier is more direct.
            first = next(each for each in accepted if self.evidence[each].strength >= best - 0.1)
            self.winner = self.candidates[first]


class Probe:
    def __init__(self, network: nn.Module, example: Inputs, hints: dict[str, Hints]) -> None:
        self.network, self.example, self.hints = network, example, hints
        self.functions = {name: own.points for name, own in hints.items() if callable(own.points)}
        self.changes = Changes(example)
        self.count = len(self.changes.members)
        self.device = example.clouds().points.device
        self.features: dict[str, Tensor] = {}  # What each stage gave for the example.

    def readings(self) -> dict[str, list[Reading]]:
        """For each stage, readings that hold in all its calls and both modes, the best first."""
        inputs = self.changes.shuffled()
        outputs = self._outputs(inputs)
        trials = self._trials(inputs, outputs, training=False)
        self._verify(trials, training=False)
        try:
            in_training = self._trials(inputs, outputs, training=True)
        except InputError:
            raise
        except Exception:  # It may need more for training, such as labels.
            in_training = {}
        for site, trial in in_training.items():
            _carry_over(trials.get(site), trial)
        self._verify(in_training, training=True)
        everything = [*trials.items(), *in_training.items()]
        return {
            name: self._common(name, [trial for site, trial in everything if site[0] == name])
            for name in self.hints
        }

    def _run(
        self,
        inputs: Inputs,
        look: Callable[[Call, Site, Any], Any],
        *,
        training: bool,
        watched: Collection[str],
        records: bool,
        seed: int = 0,
        then: Callable[[Any], None] | None = None,
    ) -> Call:
        """One call of a fresh copy. It has gradients if there is something to do `then`."""
        network = scratch_copy(self.network).train(training)
        for module in network.modules():
            if hasattr(module, "track_running_stats") or isinstance(module, nn.Dropout):
                module.eval()  # They move no rows, and batch norm refuses a single cloud.
        calls: Counter[str] = Counter()

        def on_stage(call: Call, name: str, output: Any) -> Any:
            calls[name] += 1
            return look(call, (name, calls[name]), output)

        selections = SELECTIONS if records else ()
        with seeded(seed, self.device), torch.set_grad_enabled(then is not None):
            # The network may change its arguments in place.
            given, example = tensors(inputs.arguments), tensors(self.example.arguments)
            inputs = inputs.with_tensors(
                {
                    path: tensor.detach()
                    .clone()
                    .requires_grad_(example[path].requires_grad)
                    .clone()
                    for path, tensor in given.items()
                }
            )
            call = Call(inputs, self.hints, on_stage, self.functions, selections)
            output = call.run(network, inputs, watched)
            if then is not None:
                then(output)
        return call

    def _outputs(self, inputs: Inputs) -> dict[str, Path]:
        """Which tensor of each stage to add to: one that gradients come back to."""
        returned: dict[str, dict[Path, Tensor]] = {}
        zeros: dict[tuple[str, Path], Tensor] = {}

        def add_zeros(_: Call, site: Site, output: Any) -> Any:
            name, changes = site[0], {}
            for path, tensor in self._eligible(name, output).items():
                returned.setdefault(name, {})[path] = tensor.detach().clone()
                zero = torch.zeros((), device=tensor.device, requires_grad=True)
                added = zeros.setdefault((name, path), zero) * _pattern(tensor)
                changes[path] = tensor + added
            return replaced(output, changes)

        def backward(output: Any) -> None:
            ends = [each for each in float_tensors(output).values() if each.requires_grad]
            if ends:
                torch.autograd.backward(ends, [_pattern(each) for each in ends])

        self._run(
            inputs, add_zeros, training=False, watched=self.hints, records=False, then=backward
        )
        chosen = {}
        for name in self.hints:
            if name not in returned:
                raise InputError(f"the network never calls {name}")
            gradients = {path: zeros[name, path].grad for path in returned[name]}
            linked = [path for path, gradient in gradients.items() if gradient is not None]
            # A gradient of zero may be a gate that training will open, so it is the second choice.
            paths = [path for path in linked if gradients[path] != 0] or linked
            reached = {path: returned[name][path] for path in paths}
            if not reached:
                path = self.hints[name].output or ()
                raise InputError(
                    f"no gradient comes back to {name}'s output{subscripts(path)}, so the plugin "
                    "would never learn; name another with `after` or `output`"
                )
            chosen[name] = likeliest_features(reached, self.count)
            self.features[name] = reached[chosen[name]]
        return chosen

    def _eligible(self, name: str, output: Any) -> dict[Path, Tensor]:
        found, wanted = float_tensors(output), self.hints[name].output
        if not found:
            raise InputError(f"{name} returns no tensor of features")
        if wanted is None:
            wide = {
                path: tensor
                for path, tensor in found.items()
                if tensor.ndim > 3 or not has_size(tensor, (3,))
            }
            # Beside features for each point, three channels are coordinates.
            per_point = any(
                each.ndim > 2 or each.shape[:1] > (self.count,) for each in wide.values()
            )
            return wide if per_point else found
        if wanted not in found:
            paths = ", ".join(f"output{subscripts(path)}" for path in found)
            raise InputError(f"`output` names none of the tensors that {name} returns: {paths}")
        return {wanted: found[wanted]}

    def _trials(
        self, inputs: Inputs, outputs: dict[str, Path], *, training: bool
    ) -> dict[Site, _Trial]:
        trials: dict[Site, _Trial] = {}

        def look(call: Call, site: Site, output: Any) -> Any:
            name, hints = site[0], self.hints[site[0]]
            if (features := tensors(output).get(outputs[name])) is None:
                raise InputError(f"{name} does not always return its features in the same place")
            stage = self.network.get_submodule(name)
            layouts = possible_layouts(features, self.count, stage, hints)
            if not layouts:
                raise InputError(
                    f"{name} returns {list(features.shape)}; expected features for each point, "
                    "or else a `layout` or `output` that fits"
                )
            candidates = [
                candidate
                for layout in layouts
                for candidate in find_candidates(call, name, outputs[name], features, layout, hints)
            ]
            trials[site] = _Trial(features.clone(), candidates)
            return output

        modules = [
            name
            for name, module in self.network.named_modules()
            if name and not isinstance(module, torch.jit.ScriptModule)
        ]
        named = [each.points for each in self.hints.values() if isinstance(each.points, str)]
        named = [name for name in named if name != "input"]
        watched = _each_once(self.network, [*self.hints, *named, *modules])
        call = self._run(inputs, look, training=training, watched=watched, records=True)
        repeated = {name for name, times in call.times_called.items() if times > 1}
        for (name, _), trial in trials.items():
            trial.candidates = _repeatable(trial.candidates, name, repeated)
            trial.evidence = [Evidence() for _ in trial.candidates]
            if self.hints[name].points is not None and len(trial.candidates) == 1:
                trial.winner = trial.candidates[0]  # The user's word leaves nothing open.
        return trials

    def _verify(self, trials: dict[Site, _Trial], *, training: bool) -> None:
        """Gather evidence, until each trial has a winner or no hope."""
        for seed in range(_MOST_SHUFFLES):
            if not any(trial.open() for trial in trials.values()):
                return
            inputs = self.changes.shuffled()
            see = partial(self._sights, trials=trials, training=training, seed=seed)
            before = see(inputs)
            self._reorder(trials, inputs, before, see)
            self._nudge(trials, inputs, before, see, _NUDGES[seed % len(_NUDGES)])

    def _reorder(
        self, trials: dict[Site, _Trial], inputs: Inputs, before: _Sights, see: _See
    ) -> None:
        """Exchange a stage's points among themselves, once for each size of stage."""
        by_size: dict[int, list[_Key]] = {}
        for site, number in before:
            trial = trials[site]
            if (
                trial.candidates[number].readings[0].from_input
                and trial.evidence[number].follows_order
            ):
                by_size.setdefault(_count(before[site, number]), []).append((site, number))
        for keys in by_size.values():
            after = see(self.changes.reordered(inputs, before[keys[0]]))
            for site, number in keys:
                for old, new in _pairs(before, after, (site, number)):
                    trials[site].evidence[number].add_reordering(old, new)
        for trial in trials.values():
            trial.decide()

    def _nudge(
        self, trials: dict[Site, _Trial], inputs: Inputs, before: _Sights, see: _See, share: float
    ) -> None:
        share = max(share, 4 * torch.finfo(inputs.clouds().points.dtype).eps)
        for turn in range(_NUDGES_PER_SHUFFLE):
            waiting = [(site, number) for site, number in before if number in trials[site].open()]
            if not waiting:
                return
            # The coarsest stage's points are usually those of all the finer stages too.
            coarsest = min(waiting, key=lambda key: _count(before[key]))
            aim = coarsest if turn % 2 == 0 else waiting[self.changes.pick(len(waiting))]
            nudged, direction = self.changes.nudged(inputs, before[aim], share)
            after = see(nudged)
            for site, number in waiting:
                for old, new in _pairs(before, after, (site, number)):
                    trials[site].evidence[number].add_nudge(old, new, direction, share)
            for trial in trials.values():
                trial.decide()

    def _sights(
        self, inputs: Inputs, trials: dict[Site, _Trial], training: bool, seed: int
    ) -> _Sights:
        """Each cloud's features and points, by each candidate that is still open."""
        readings = {
            (site, number): trial.candidates[number].readings[0]
            for site, trial in trials.items()
            for number in trial.open()
        }
        sights = {}

        def look(call: Call, site: Site, output: Any) -> Any:
            for key, reading in readings.items():
                if key[0] != site:
                    continue
                features = tensors(output)[reading.output]
                if (clouds := call.fetch(reading, site[0], features)) is not None:
                    rows, points = to_rows(features, reading.layout), clouds.points.reshape(-1, 3)
                    sights[key] = {
                        cloud: Sight(rows[members].cpu().double(), points[members].cpu().double())
                        for cloud, members in clouds.members().items()
                    }
            return output

        sources = [source for reading in readings.values() for source in reading.sources()]
        watched = {*self.hints, *(source.module for source in sources)} - {""}
        records = any(source.kind == "computed" for source in sources)
        self._run(inputs, look, training=training, watched=watched, records=records, seed=seed)
        return sights

    def _common(self, name: str, trials: list[_Trial]) -> list[Reading]:
        winners = [trial.winner.readings if trial.winner else [] for trial in trials]
        common = [each for each in winners[0] if all(each in others for others in winners)]
        if common and common[0].points == INPUT_POINTS:
            # The stage may thin only clouds that are larger than the example's.
            own = [
                each for each in common if each.points[:2] in (("returned", name), ("given", name))
            ]
            return [common[0], *own[:1]]
        if common:
            return common[:1]
        stage = f"{name}, which returns {list(self.features[name].shape)},"
        layouts = {each.readings[0].layout for trial in trials for each in trial.candidates}
        if self.hints[name].points is None:
            cause = "could not be verified" if layouts else "were not found"
            raise InputError(f"the points of {stage} {cause}; name them with `points`")
        if len(layouts) > 1:
            raise InputError(f"the layout of {stage} could not be verified; give it with `layout`")
        raise InputError(
            f"`points` does not lead to one tensor with a point for each row of {name}"
        )


def _pattern(like: Tensor) -> Tensor:
    """Uneven values, which no normalisation cancels. A checkpoint gets the same ones again."""
    return torch.arange(like.numel(), device=like.device).cos().view(like.shape).to(like.dtype)


def _each_once(network: nn.Module, names: list[str]) -> list[str]:
    """The first name of each module."""
    return list({network.get_submodule(name): name for name in reversed(names)}.values())


def _repeatable(candidates: list[Candidate], stage: str, repeated: set[str]) -> list[Candidate]:
    """Without the readings that a checkpoint would get wrong.

    When it runs a stage again, other modules' tensors are those of their last call. That is the
    right one only if both they and the stage run once.
    """

    def holds(reading: Reading) -> bool:
        return all(
            source.kind == "input"
            or (source.module == stage and source.kind != "computed")
            or repeated.isdisjoint((stage, source.module))
            for source in reading.sources()
        )

    kept = [Candidate(list(filter(holds, each.readings)), each.clouds) for each in candidates]
    return [candidate for candidate in kept if candidate.readings]


def _carry_over(settled: _Trial | None, trial: _Trial) -> None:
    """A stage that gives the same features in training needs no second test."""
    if settled is None or trial.winner is not None:
        return
    if settled.winner is None:
        trial.evidence = []
    elif settled.features.shape == trial.features.shape and torch.allclose(
        settled.features, trial.features, rtol=1e-3, atol=1e-5 * float(trial.features.abs().max())
    ):
        layout, clouds = settled.winner.readings[0].layout, settled.winner.clouds
        for candidate in trial.candidates:
            if candidate.readings[0].layout == layout and same_clouds(candidate.clouds, clouds):
                trial.winner = candidate


def _count(sights: dict[int, Sight]) -> int:
    return sum(len(sight.points) for sight in sights.values())


def _pairs(before: _Sights, after: _Sights, key: _Key) -> list[tuple[Sight, Sight]]:
    later = after.get(key, {})
    return [(sight, later[cloud]) for cloud, sight in before[key].items() if cloud in later]
