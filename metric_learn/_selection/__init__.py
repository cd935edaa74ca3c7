"""BestMetricCV: the `candidates` for a task, and the `choice` among them."""
