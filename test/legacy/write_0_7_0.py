"""Write 0.7.0.pickle. Run it with metric-learn 0.7.0 and scikit-learn 1.2 installed."""

import pickle
from pathlib import Path

import numpy as np

import metric_learn

rng = np.random.RandomState(0)
y = np.arange(48) % 3
X = rng.normal(size=(48, 5)) + y[:, None] * [2, -1, 0, 0, 0]
classmates = (np.arange(48) + 3 * rng.randint(1, 16, 48)) % 48
near, far = np.c_[range(48), classmates], np.c_[range(48), (classmates + 1) % 48]
GIVEN = {
    "pairs": (np.r_[near, far], np.repeat([1, -1], 48)),
    "triplets": (np.c_[near, far[:, 1]],),
    "quadruplets": (np.c_[near, far],),
    "points": (np.arange(48), y),
}
KINDS = dict.fromkeys(["ITML", "MMC", "SDML"], "pairs")
KINDS |= {"SCML": "triplets", "LSML": "quadruplets"}
SETTINGS = {"random_state": 0, "balance_param": 1e-4, "n_chunks": 20, "n_basis": 10}

cases = []
for name in metric_learn.__all__:
    cls = getattr(metric_learn, name)
    for preprocessor in (None, X) if hasattr(cls, "fit") else ():
        model = cls(preprocessor=preprocessor)
        model.set_params(**{k: v for k, v in SETTINGS.items() if hasattr(model, k)})
        first, *rest = GIVEN[KINDS.get(name, "points")]
        given = (X[first] if preprocessor is None else first, *rest)
        model.fit(*given)
        outputs = {"transform": model.transform(X)}
        if name in KINDS:
            outputs["predict"] = model.predict(given[0])
        cases.append({"model": model, "given": given, "outputs": outputs})

others = {
    "X": X,
    "unfitted": metric_learn.NCA(n_components=2),
    "constraints": metric_learn.Constraints([0, 0, -1, 1, 1, -2]),
}
stored = pickle.dumps({"cases": cases, **others}, protocol=4)
Path(__file__).with_name("0.7.0.pickle").write_bytes(stored)
