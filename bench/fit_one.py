"""Fit one learner in this process, which may be in the old package's environment.

Usage: python fit_one.py LIBRARY LEARNER DATA.npz RESULT.npz
"""

import pickle
import sys
import warnings

import numpy as np
from measure import best_time, measure


def fitter(library, name):
    """Return a function from (X, y) to the learned linear map, or else the model."""
    if library == "mlpack":
        import mlpack

        options = {"k": 3, "optimizer": "lbfgs", "max_iterations": 50}
        return lambda X, y: (
            mlpack.lmnn(input_=X.copy(), labels=y.copy(), **options)["output"].T
        )
    if library == "scikit-learn":
        from sklearn.neighbors import NeighborhoodComponentsAnalysis

        return lambda X, y: NeighborhoodComponentsAnalysis().fit(X, y).components_
    import metric_learn

    if name == "Constraints":

        def sample(X, y):
            constraints = metric_learn.Constraints(y)
            constraints.positive_negative_pairs(5000, random_state=0)
            constraints.chunks(random_state=0)
            constraints.generate_knntriplets(X, 3, 10)
            return np.eye(X.shape[1])

        return sample
    learner = getattr(metric_learn, name)()
    if "random_state" in learner.get_params():
        learner.set_params(random_state=0)
    if name in ("HDSL_Supervised", "GBLMNN", "MultiMetricLMNN"):
        return learner.fit
    # RCA takes the classes as its chunks.
    return lambda X, y: learner.fit(X, y).components_


def main(library, name, data_path, result_path):
    warnings.simplefilter("ignore")
    data, fit = dict(np.load(data_path)), fitter(library, name)
    maps = []

    def run():
        maps.append(fit(data["X"], data["y"]))

    seconds, megabytes = measure(run)
    if seconds < 3:  # the first call also pays for imports, on both sides
        seconds = min(seconds, best_time(run, repeats=15))
    if name == "MMC_Supervised":
        # Each library draws its own pairs; objectives compare on the same ones.
        maps.append(fitter(library, "MMC")(data["pairs"], data["signs"]))
    found = {"L": maps[0], "last": maps[-1]}
    if hasattr(maps[0], "fit"):
        found = {"model": np.frombuffer(pickle.dumps(maps[0]), np.uint8)}
    np.savez(result_path, seconds=seconds, mb=megabytes, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
