"""
Link two product lists
======================

Two shops describe the same products in their own ways, and forty matches are known.
The lists are made up here.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from metric_learn import RecordSimilarity

rng = np.random.default_rng(0)
brands = rng.choice(["Acme", "Borealis", "Cobalt", "Dynamo", "Everest"], 150)
things = rng.choice(["kettle", "toaster", "blender", "mixer", "grill"], 150)
codes = [f"{rng.choice(list('KTX'))}-{rng.integers(100, 999)}" for _ in range(150)]
products = [
    (brand, thing, code, colour, price)
    for brand, thing, code, price in zip(
        brands, things, codes, rng.lognormal(4, 0.5, 150).round(2), strict=True
    )
    for colour in ("black", "white")
]
ours = pd.DataFrame(
    [(f"{b} {t} {c} {colour}", p) for b, t, c, colour, p in products],
    columns=["name", "price"],
)
theirs = pd.DataFrame(
    [
        (f"{colour} {t} by {b}, {c.replace('-', '')}".upper(), f"${p * change:,.2f}")
        for (b, t, c, colour, p), change in zip(
            products, rng.normal(1, 0.05, 300), strict=True
        )
    ],
    columns=["name", "price"],
)
print(ours.head(2), theirs.head(2), sep="\n")

# %%
# Pairs are row numbers in the two tables, one after the other.

known = np.column_stack([np.arange(40), len(ours) + np.arange(40)])
model = RecordSimilarity(preprocessor=[ours, theirs], random_state=0).fit(known)
pairs, probabilities = model.link(ours[40:], theirs[40:], one_to_one=True)
print(f"{np.equal(*pairs.T).sum()} of {len(pairs)} links are right, of 260 to find.")
print(model.field_weights_)

# %%
# These words count most against a pair if only one of its records has them.

words = pd.DataFrame(model.word_weights_).nsmallest(6, "one")
words.plot.barh("word", "one", legend=False, xlabel="added to the score")
plt.show()
