"""Link two tables with splink, from known matches. It runs in its own environment.

Every pair that shares one of the left record's words is compared: text by Jaro-Winkler
and by the words in common, and numbers by equality.
"""

import logging
import sys
from pathlib import Path

import pandas as pd
import splink.comparison_library as comparisons
from splink import DuckDBAPI, Linker, SettingsCreator

folder = Path(sys.argv[1])
left, right, matches = (
    pd.read_csv(folder / f"{n}.csv") for n in ("left", "right", "matches")
)
levels, columns = [], list(left.columns[1:])
for name in columns:
    if pd.api.types.is_numeric_dtype(left[name]):
        levels.append(comparisons.ExactMatch(name))
        continue
    for side in (left, right):
        side[f"{name}_words"] = [
            sorted(set(t.split())) if isinstance(t, str) else None for t in side[name]
        ]
    levels.append(
        comparisons.JaroWinklerAtThresholds(name, [0.95, 0.88, 0.8, 0.7])
        if name == columns[0]
        else None
    )
    levels.append(
        comparisons.ArrayIntersectAtSizes(f"{name}_words", [8, 6, 4, 3, 2, 1])
    )
first = f"{columns[0]}_words"
settings = SettingsCreator(
    link_type="link_only",
    comparisons=[level for level in levels if level],
    blocking_rules_to_generate_predictions=[
        {"blocking_rule": f"l.{first} = r.{first}", "arrays_to_explode": [first]}
    ],
    probability_two_random_records_match=1 / len(right),
)
api = DuckDBAPI()
sides = [side.assign(source_dataset=n) for side, n in ((left, "a"), (right, "b"))]
linker = Linker([api.register(side) for side in sides], settings)
logging.getLogger("splink").setLevel(logging.ERROR)
linker.training.estimate_u_using_random_sampling(max_pairs=2e5)
labels = pd.DataFrame(
    {
        "source_dataset_l": "a",
        "unique_id_l": matches.left,
        "source_dataset_r": "b",
        "unique_id_r": matches.right,
    }
)
linker.training.estimate_m_from_pairwise_labels(
    linker.table_management.register_labels_table(api.register(labels))
)
found = linker.inference.predict(threshold_match_weight=-20).as_pandas_dataframe()
found[["unique_id_l", "unique_id_r", "match_weight"]].to_csv(folder / "links.csv")
