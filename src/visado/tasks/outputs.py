"""A model's outputs on a dataset."""

from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.detection.detections import Detections

Outputs = Detections | Probabilities
