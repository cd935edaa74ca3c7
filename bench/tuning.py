"""For each table of results, whether the library's constants were chosen on its data.

A figure from data that helped to choose them is optimistic, so each table says which.
"""

_TUNED = "Constants were chosen with this data in view."
_UNTUNED = "No constant was chosen on this data."
_MADE_UP = "The data is synthetic, and was in view when constants were chosen."
_REPORTING = "These are reporting sets, on which the constants were not chosen"

_TABLES = {
    _TUNED: "accuracy calibration clustering clustering_others clustering_peer "
    "embeddings embeddings_speed euclidean exact few_rows glasso kernels learners "
    "new_classes open_set overheads speed speed_summary tables tables_choice "
    "tables_mid tables_others triplets triplets_features verification",
    _UNTUNED: "leakage",
    _MADE_UP: "clustering_speed dask embeddings_million growth memmap million "
    "records_scale search tables_scale tables_search triplets_scale",
    "Constants were chosen on abt_buy and amazon_google, but not on dblp_acm.": (
        "records records_matches"
    ),
    "Constants were chosen on sec10k, but not on conala.": "records_hybrid",
    f"{_REPORTING}.": "labels",
    f"{_REPORTING}, except that marketing prompted one threshold of the feature "
    "machines, and InfoNCE was developed with hwu64 in view.": "ledger ledger_losses",
}
TUNING = {name: note for note, names in _TABLES.items() for name in names.split()}
