"""
From a raw table to similar cases
=================================

Predict which flats sell within a month, from a CSV file with categories, dates and
gaps. Then show the past sales that are most like a new flat, and what sets them apart.
Last, price a flat with an interval. This needs the extra ``tables``.
"""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator

from metric_learn import RFMClassifier, RFMRegressor
from metric_learn.inspection import explain_distance, predict_interval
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

# %%
# A price, and its interval
# -------------------------
#
# Prices are positive and skewed, so the model learns their logarithm.

prices, flats = table["price"], table.drop(columns="price")
valuer = TransformedTargetRegressor(
    make_table_pipeline(RFMRegressor()), func=np.log, inverse_func=np.exp
).fit(flats[:700], prices[:700])
low, high = predict_interval(valuer, flats[700:], confidence=0.9).T
print(f"The intervals hold {prices[700:].between(low, high).mean():.0%} of new prices.")

flat = flats.iloc[[700]]
flat.assign(
    price=valuer.predict(flat).round(), low=low[0].round(), high=high[0].round()
)

# %%
# These are the comparable sales, and the chart shows what separates them from the flat.

sales = MetricNearestNeighbors(FrozenEstimator(valuer)).fit(flats[:700])
comparable = flats.iloc[sales.kneighbors(flat, return_distance=False)[0]]
DistanceExplanationDisplay.from_estimator(valuer, flat, comparable)
plt.show()
comparable.assign(price=prices)
