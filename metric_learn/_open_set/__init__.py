"""Open-set classification: the nearest class mean, or "unknown".

An `embedding` scores points against the `prototypes` of the enrolled classes. The
`threshold` comes from scores that examples got as if they were new, which for the
metric's own training rows takes a second fit, in `trial`. `labels` names the classes.
"""
