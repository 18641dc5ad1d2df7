"""The one way from a cloud to a network's input, for training, scoring, prediction and export."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..errors import InputError
from ..io.cloud import Cloud
from ..io.reading import MESH_SAMPLES, read_cloud
from ..names import AXES, METRES, Array, Axis, Feature, LasClasses, Unit, check_choice
from . import features
from .batch import Batch, Sample, collate, take
from .cleaning import clean
from .features import IntensityScale
from .rotations import change_up, rotate_sample
from .sampling import even_sample
from .tiles import Tiling
from .whole_scenes import CONTEXT, shuffled, with_heights

# LAS's classes of low and of high noise.
NOISE_CLASSES = (7, 18)
# An object this many times smaller or larger than any in training is taken to be in other units.
# Where its units are known, only a far greater difference is refused.
_SIZE_MARGIN, _WIDE_SIZE_MARGIN = 2, 20
# So is a scene whose spacing and radius are both off, in the same direction, by these factors.
_SPACING_MARGIN, _RADIUS_MARGIN = 4, 2


@dataclass(frozen=True)
class Conventions:
    """What a user says of some files, where they differ from the training files.

    Attributes:
        columns: Names for the columns of tables and arrays.
        up: The axis that points up.
        units: Those of files that declare none.
        colour_range: The brightest colour value, in files that declare none.
        intensity_range: The highest intensity, likewise.
    """

    columns: str | None = None
    up: Axis | None = None
    units: Unit | None = None
    colour_range: float | None = None
    intensity_range: float | None = None

    def __post_init__(self) -> None:
        check_choice("up axis", self.up or "z", AXES)
        check_choice("unit", self.units or "m", METRES)
        for name in ("colour_range", "intensity_range"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"`{name}` must be above 0, got {value}")


AS_IN_TRAINING = Conventions()


class Prepared(NamedTuple):
    """A clean cloud in the network's axes and units, and the way back to the cloud's points."""

    sample: Sample
    rows: Array  # [D]: where each of the sample's points stands in the cloud
    places: Array  # [N]: for each of the cloud's points, the sample's that labels it, or -1
    left_out: Array  # bool [N]


@dataclass(frozen=True)
class Pipeline:
    """What training decided about the files, and how the network wants its clouds.

    Attributes:
        points: How many points the network reads.
        features: What it reads beside the coordinates.
        up: The axis that points up in the training data.
        follow_declared_up: Whether a file's own up axis counts. Not if the user contradicted it.
        units: Those of the training data, into which files that declare theirs are converted.
        columns: The names that were given to the training tables' columns.
        columns_over_header: Whether those overruled the tables' own header, and so do again.
        label_field: The field with each point's label.
        noise_classes: The LAS classes that are left out as noise.
        las_classes: Set if the labels are LAS's classification field, which copies then get.
        merged_labels: For the key of each label that was merged, its class's name.
        colour_range: The brightest colour value of the training files; None goes by each file.
        intensity: Their scale of intensity; None goes by each file's mean.
        stated_ranges: Which of those two ranges the user gave, so that no file is doubted.
        unit_length: The length that becomes 1; None scales each cloud into the unit ball.
        radii: Of the smallest and the largest training cloud, if the network sees size.
        size_doubt: The factor by which an object may lie further beyond those than usual.
        spacing: The usual distance to a point's 8th neighbour in the training scenes.
        tiling: How a scene is cut up; None shows the network each cloud whole.
        resolution: Set for a local network, which sees tiles only in training: the distance
            between its finest samples.
    """

    points: int
    features: Sequence[Feature] = ()
    up: Axis = "z"
    follow_declared_up: bool = True
    units: Unit = "m"
    columns: str | None = None
    columns_over_header: bool = False
    label_field: str | None = None
    noise_classes: Sequence[int] = NOISE_CLASSES
    las_classes: LasClasses | None = None
    merged_labels: Mapping[str, str] = field(default_factory=dict)
    colour_range: float | None = None
    intensity: IntensityScale | None = None
    stated_ranges: Sequence[Feature] = ()
    unit_length: float | None = None
    radii: Sequence[float] | None = None
    size_doubt: float = 1.0
    spacing: float | None = None
    tiling: Tiling | None = None
    resolution: float | None = None

    @property
    def network_up(self) -> Axis:
        """The axis that points up in what the network reads."""
        return "z" if self.tiling else self.up

    @property
    def has_normals(self) -> bool:
        return "normals" in self.features

    @property
    def has_heights(self) -> bool:
        """Whether the features end with the heights over the ground."""
        return bool(self.resolution and self.tiling and self.tiling.upright)

    @property
    def context(self) -> float | None:
        """How much about a piece of a scene, in `units`, gives it the labels that it has in the
        whole. None if only the whole does.
        """
        if self.resolution is None or "position" in self.features:
            return None
        return CONTEXT * self.resolution

    def read(
        self,
        path: str | PathLike[str],
        stated: Conventions = AS_IN_TRAINING,
        labels: Path | None = None,
    ) -> Cloud:
        """A file's cloud, with the labels of a second file if one is given."""
        cloud = read_cloud(
            path,
            columns=stated.columns or (self.columns if self.columns_over_header else None),
            usual_columns=self.columns,
            labels=labels,
            samples=max(MESH_SAMPLES, self.points),
        )
        # A room needs more points than an object does.
        if self.tiling and cloud.mesh and len(cloud.mesh.vertices) > len(cloud.rows):
            return cloud.resampled(len(cloud.mesh.vertices))
        return cloud

    def prepare(self, cloud: Cloud, stated: Conventions = AS_IN_TRAINING) -> Prepared:
        """Clean a cloud, centre it, and bring it to the network's units and axes."""
        points, rows, places, left_out, spacing, keys = clean(
            cloud, self._factors(cloud, stated), self.marked_noise(cloud), scene=bool(self.tiling)
        )
        self._check_size(cloud, points, spacing, bool(stated.units or cloud.declared.metres))
        declared_up = cloud.declared.up if self.follow_declared_up else None
        to_usual = change_up(stated.up or declared_up or self.up, self.up)
        upright = points @ to_usual if "position" in self.features else points
        sample = Sample(
            points,
            self.read_features(cloud, rows, upright, stated),
            name=cloud.source,
            strays=int(np.count_nonzero(left_out)),
            spacing=spacing,
            keys=keys if self.resolution else None,
        )
        rotation = to_usual @ change_up(self.up, self.network_up)
        if np.trace(rotation) < 3:
            sample = rotate_sample(sample, rotation, self.has_normals)
        return Prepared(sample, rows, places, left_out)

    def read_features(
        self, cloud: Cloud, rows: Array, points: Array, stated: Conventions = AS_IN_TRAINING
    ) -> Array | None:
        """float32 `[D, F]` for some of a cloud's rows, which lie at `points` in the usual axes."""
        colour_range, intensity_range = stated.colour_range, stated.intensity_range
        if "colour" in self.stated_ranges:
            colour_range = colour_range or self.colour_range
        if "intensity" in self.stated_ranges and self.intensity:
            intensity_range = intensity_range or self.intensity.high
        makers: dict[Feature, Callable[[], Array]] = {
            "normals": lambda: features.normals(cloud, rows),
            "colour": lambda: features.colours(cloud, rows, self.colour_range, colour_range),
            "intensity": lambda: features.intensity(cloud, rows, self.intensity, intensity_range),
            "returns": lambda: features.returns(cloud, rows),
            "position": lambda: features.position(points),
        }
        columns = [makers[name]() for name in self.features]
        return np.concatenate(columns, axis=1) if columns else None

    def marked_noise(self, cloud: Cloud) -> Array | None:
        """bool `[N]`: the points that the file calls withheld, invalid or noise."""
        withheld, classes = cloud.withheld, cloud.asprs_classes
        if classes is None:
            return withheld
        noise = np.isin(classes, self.noise_classes)
        return noise if withheld is None else noise | withheld

    def _factors(self, cloud: Cloud, stated: Conventions) -> Array:
        across, upward = cloud.declared.metres or [METRES[stated.units or self.units]] * 2
        return np.array([across, across, upward]) / METRES[self.units]

    def _check_size(self, cloud: Cloud, points: Array, spacing: float, units_known: bool) -> None:
        if not self.radii:
            return
        radius, (low, high) = np.sqrt(np.einsum("ij,ij->i", points, points).max()), self.radii
        if not self.tiling:
            margin = self.size_doubt * (_WIDE_SIZE_MARGIN if units_known else _SIZE_MARGIN)
            if not low / margin < radius < high * margin:
                raise InputError(
                    f"{cloud.source}: its radius is {radius:.3g} {self.units}, and the model "
                    f"knows {low:.3g} to {high:.3g}; give its units with `units`"
                )
        elif self.spacing and spacing and not units_known:
            sparser, larger = spacing / self.spacing, radius / np.sqrt(low * high)
            too_large = sparser > _SPACING_MARGIN and larger > _RADIUS_MARGIN
            too_small = sparser < 1 / _SPACING_MARGIN and larger < 1 / _RADIUS_MARGIN
            if too_large or too_small:
                raise InputError(
                    f"{cloud.source}: its points are {sparser:.2g} times as far apart as those of "
                    f"the training scenes, in {self.units}; give its units with `units`"
                )

    def whole_scene(self, scene: Sample) -> tuple[Sample, Array]:
        """For a local network: the scene in its own order, with its heights; and that order."""
        assert self.resolution is not None
        scene, order = shuffled(scene, self.resolution, upright=self.has_heights)
        return with_heights(scene, self.resolution) if self.has_heights else scene, order

    def sample(self, batch: Batch, *, reorder: bool = False) -> Batch:
        """As many points as the network reads, evenly spread.

        Args:
            reorder: Sample even a cloud of the right size, so that its order is not the file's.
        """
        if reorder or batch.points.shape[1] != self.points:
            return take(batch, even_sample(batch.points, self.points))
        return batch

    def normalise(self, batch: Batch) -> Batch:
        """Centre sampled clouds and scale them. In upright tiles, heights count from the floor."""
        origin = ops.centroid(batch.points)
        if self.tiling and self.tiling.upright:
            origin[..., 2] = batch.points[..., 2].amin(1, keepdim=True)
        centred = batch.points - origin
        radius = centred.norm(dim=2, keepdim=True).amax(1, keepdim=True)
        length = radius.where(radius > 0, 1) if self.unit_length is None else self.unit_length
        return batch._replace(points=(centred / length).float())

    def network_input(
        self, samples: Sequence[Sample], device: torch.device, *, reorder: bool
    ) -> tuple[Batch, Tensor]:
        """The input for clouds of any sizes, without labels; and where its points lie in them.

        It is made on the CPU, where the second result stays.
        """
        bare = [Sample(sample.points, sample.features) for sample in samples]
        same_size = len({len(sample.points) for sample in samples}) == 1
        groups = [bare] if same_size else [[sample] for sample in bare]
        batches = [self.sample(collate(group), reorder=reorder) for group in groups]
        batch = Batch._make(
            None if parts[0] is None else torch.cat(parts) for parts in zip(*batches, strict=True)
        )
        return self.normalise(batch).to(device), batch.points
