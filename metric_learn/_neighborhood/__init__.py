"""NCA, MLKR and LMNN, whose losses compare each point with its neighbours.

Read `problem`, then `fit`. `setup` chooses the start (`init`) and the `coordinates`.
The loss is that of `softmax`, or of `hinge`, which builds on `margins`. `stochastic`
minimises it on `local_batches`, which `partition` cuts. `old_streams` serves pickles of
earlier releases. GBLMNN adds `trees`, and MultiMetricLMNN `multi_metric`.
"""
