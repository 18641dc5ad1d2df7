"""Open3D's global registration against every part: FPFH, RANSAC and point-to-plane ICP."""

import numpy as np
import open3d
import trimesh

registration = open3d.pipelines.registration
Neighbours = open3d.geometry.KDTreeSearchParamHybrid
_SAMPLES = 20_000


class Open3DCatalogue:
    """The parts' features are computed beforehand. `voxel` is a share of their median size."""

    def __init__(self, models, voxel):
        open3d.utility.random.seed(0)
        open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
        self._voxel = voxel * np.median([model.size for model in models.values()])
        self._parts = {
            name: self._prepare(trimesh.sample.sample_surface(model.mesh, _SAMPLES, seed=0)[0])
            for name, model in models.items()
        }

    def _prepare(self, points):
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        cloud.estimate_normals(Neighbours(self._voxel, 30))
        coarse = cloud.voxel_down_sample(self._voxel)
        coarse.estimate_normals(Neighbours(2 * self._voxel, 30))
        # FPFH depends on the normals' signs. Towards the centre suits scans and parts alike.
        coarse.orient_normals_towards_camera_location(coarse.get_center())
        features = registration.compute_fpfh_feature(coarse, Neighbours(5 * self._voxel, 100))
        return cloud, coarse, features

    def match(self, points):
        """The part that most of the scan lies on, and the pose from it to the scan."""
        cloud, coarse, features = self._prepare(points)
        reach, results = 1.5 * self._voxel, {}
        for name, (part, coarse_part, part_features) in self._parts.items():
            rough = registration.registration_ransac_based_on_feature_matching(
                coarse,
                coarse_part,
                features,
                part_features,
                mutual_filter=False,
                max_correspondence_distance=reach,
                ransac_n=3,
                checkers=[
                    registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                    registration.CorrespondenceCheckerBasedOnDistance(reach),
                ],
                criteria=registration.RANSACConvergenceCriteria(100_000, 0.999),
            )
            method = registration.TransformationEstimationPointToPlane()
            results[name] = registration.registration_icp(
                cloud, part, 0.4 * self._voxel, rough.transformation, method
            )
        best = max(results, key=lambda name: (results[name].fitness, -results[name].inlier_rmse))
        return best, np.linalg.inv(results[best].transformation)
