"""BestMetricCV: the `candidates` for a task, their `folds`, and the `choice`."""
