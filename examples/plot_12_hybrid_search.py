"""
Search by words and meaning together
====================================

An encoder knows what a text is about, but blurs names and numbers, which words keep.
Here made-up vectors know each document's topic, and its text names a customer.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from metric_learn import RecordSimilarity
from metric_learn.metrics import retrieval_scores

rng = np.random.default_rng(0)
topics, customers = rng.normal(size=(30, 24)), rng.integers(40, size=600)
meanings = topics[rng.integers(30, size=600)]


def records(template):
    vectors = meanings + 0.5 * rng.normal(size=meanings.shape)
    texts = [template.format(f"C-{1000 + 37 * number}") for number in customers]
    return pd.DataFrame({"text": texts, "vector": list(vectors)})


queries, documents = records("what did {} ask about"), records("report for {}")
known = np.column_stack([np.arange(400), 600 + np.arange(400)])
relevant = np.column_stack([np.arange(200), 400 + np.arange(200)])

found = {}
for name, fields in [
    ("words", {"vector": None}),
    ("vectors", {"text": None}),
    ("both", None),
]:
    model = RecordSimilarity(fields, preprocessor=[queries, documents], random_state=0)
    model.fit(known)
    scores = retrieval_scores(
        model, queries[400:], gallery=documents, relevant=relevant
    )
    found[name] = scores["ndcg_at_10"]

plt.bar(list(found), list(found.values()))
plt.ylabel("nDCG at 10 of new queries")
plt.show()

# %%
# ``search`` takes frames that the model has never seen.

scores, rows = model.search(queries[400:401], documents, n_neighbors=3)
print(queries.text[400], documents.text.iloc[rows[0]], sep="\n")
