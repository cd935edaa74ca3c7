"""Accuracy and time of every estimator, beside those of an earlier commit."""
