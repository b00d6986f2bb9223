"""Fully connected layers: in three precisions, backwards, and stacked into a classifier."""

from course.fc.gradients import backward, relu_backward, sgd_step
from course.fc.layer import FullyConnected
from course.fc.mlp import MLP

__all__ = ["MLP", "FullyConnected", "backward", "relu_backward", "sgd_step"]
