"""RecordSimilarity: a score that is linear in comparisons of two records' fields.

Read `fit` first. A raw `table` has `fields` of several kinds, which the `encoder` packs
into one sparse row for each record, with the `tokens` of its text. `comparisons` turns
two such rows into features and a score, and `weights` learns that. `candidates` finds
the pairs that are worth scoring, and `linking` decides among them.
"""
