"""
A map of items from people's answers
====================================

People were asked which of two colours is more like a third. From their answers alone,
:class:`~metric_learn.TripletEmbedding` recovers the colour circle.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb

from metric_learn import TripletEmbedding
from metric_learn.plot import ItemMapDisplay

# %%
# The answers are made up here, from the colours' RGB values and a good deal of noise.

names = "red orangered orange gold yellow chartreuse lime springgreen cyan"
names = np.array(f"{names} deepskyblue blue blueviolet magenta deeppink".split())
colours, rng = np.array([to_rgb(name) for name in names]), np.random.default_rng(0)
asked = np.array([rng.choice(len(names), 3, replace=False) for _ in range(900)])
near, far = np.linalg.norm(colours[asked[:, :1]] - colours[asked[:, 1:]], axis=2).T
chose_second = near + rng.normal(0, 0.3, len(asked)) > far
answers = names[np.where(chose_second[:, None], asked[:, [0, 2, 1]], asked)]
answers[:3]

# %%
# Each row says that the first colour is more like the second than like the third.

model = TripletEmbedding(n_components=2, random_state=0).fit(answers[:600])
print(f"New answers predicted right: {model.score(answers[600:]):.0%}")
ItemMapDisplay.from_estimator(model, c=list(model.items_), s=200)
plt.show()

# %%
# How likely is someone to call red more like orange than like magenta?

model.predict_proba([["red", "orange", "magenta"]])[0, 1].round(2)
