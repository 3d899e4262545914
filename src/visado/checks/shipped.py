"""The checks that come with visado. They are named, not imported, so that a plan loads only its own."""

SHIPPED = {
    "boxes": "visado.checks.boxes:BoxesCheck",
    "calibration": "visado.checks.calibration:CalibrationCheck",
    "comparison": "visado.checks.comparison:ComparisonCheck",
    "cross_validation": "visado.checks.cross_validation:CrossValidationCheck",
    "custom": "visado.checks.custom:CustomCheck",
    "data": "visado.checks.data:DataCheck",
    "explanations": "visado.checks.explanations.explaining:ExplanationsCheck",
    "latency": "visado.checks.latency:LatencyCheck",
    "metrics": "visado.checks.metrics:MetricsCheck",
    "model": "visado.checks.model:ModelCheck",
    "robustness": "visado.checks.robustness.perturbing:RobustnessCheck",
    "sweep": "visado.checks.sweep.sweeping:SweepCheck",
}
