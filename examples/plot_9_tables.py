"""
From a raw table to similar cases
=================================

Predict which flats sell within a month, from a CSV file with categories, dates and
gaps. Then show the past sales that are most like a new flat, and what sets them apart.
This needs the extra ``tables``.
"""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from metric_learn import RFMClassifier
from metric_learn.inspection import explain_distance
from metric_learn.neighbors import MetricNearestNeighbors
from metric_learn.plot import DistanceExplanationDisplay
from metric_learn.preprocessing import make_table_pipeline

# %%
# The file is made up here. A flat sells fast if it is cheap for its size and its
# district, and more so with a balcony. The agent and the date play no part.

rng, n = np.random.default_rng(0), 900
rates = pd.Series({"centre": 6.0, "harbour": 4.5, "suburb": 3.0}).sample(
    n, replace=True, random_state=0
)
area, markup = rng.integers(40, 120, n), rng.normal(0, 0.2, n)
balcony = rng.random(n) < 0.4
csv = pd.DataFrame(
    {
        "district": rates.index,
        "area": np.where(rng.random(n) < 0.05, np.nan, area),
        "price": np.round(area * rates.to_numpy() * np.exp(markup)),
        "balcony": np.where(balcony, "yes", "no"),
        "agent": rng.choice(["east office", "west office", "online", ""], n),
        "listed": np.datetime64("2023-01-01") + rng.integers(700, size=n),
        "sold": markup + rng.normal(0, 0.05, n) < 0.15 * balcony,
    }
).to_csv(index=False)

table = pd.read_csv(io.StringIO(csv))
sold = table.pop("sold")
past, new = table[:700], table[700:]
past.head()

# %%
# One fit gives the predictor and the index.

index = MetricNearestNeighbors(make_table_pipeline(RFMClassifier()))
model = index.fit(past, sold[:700]).estimator_
print(f"Accuracy on new flats: {model.score(new, sold[700:]):.2f}")

flat = new.iloc[[0]]
flat.assign(chance=model.predict_proba(flat)[:, 1].round(2))

# %%
# Its five most similar cases agree with it in what matters to a sale.

distances, rows = index.kneighbors(flat)
cases = past.iloc[rows[0]]
cases.assign(sold=sold, distance=distances[0].round(3))

# %%
# How much nearer would each be, if it agreed with the flat in one column?

explain_distance(model, flat, cases).round(3)

# %%
# Such near cases differ little. More telling are the nearest flats that did not sell.

rows = index.kneighbors(flat, len(past), return_distance=False)[0]
unsold = past.iloc[rows[~sold.to_numpy()[rows]][:5]]
DistanceExplanationDisplay.from_estimator(model, flat, unsold)
plt.show()
