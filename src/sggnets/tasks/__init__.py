"""What differs between classifying objects, finding their parts, and segmenting scenes."""

from ..names import TaskName
from .base import Task
from .classification import Classification, ClassificationTask
from .parts import PartSegmentationTask
from .scenes import SceneSegmentationTask
from .segmentation import Segmentation

TASK_CLASSES: dict[TaskName, type[Task]] = {
    task.name: task for task in (ClassificationTask, PartSegmentationTask, SceneSegmentationTask)
}

__all__ = ["TASK_CLASSES", "Classification", "Segmentation", "Task"]
