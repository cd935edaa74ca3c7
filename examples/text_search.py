"""
From texts to a tuned FAISS index
=================================

A general encoder ranks texts by their topic, so it finds the right product but often
the wrong article about it. A map on the frozen embeddings learns how this help desk's
questions relate to its articles, and that carries over to products it has not seen.

The texts are made from templates. The example needs the ``sentence-transformers`` and
``faiss`` extras and downloads all-MiniLM-L6-v2, so the manual's build does not run it.
"""

import numpy as np
from sentence_transformers import SentenceTransformer

from metric_learn import InfoNCE
from metric_learn.export import to_faiss
from metric_learn.metrics import retrieval_scores

ARTICLES = {
    "Returns policy: {}": ["I want my money back for the {}", "The {} is not for me"],
    "Order tracking: {}": ["Where is my {}?", "Still waiting for that {}"],
    "Warranty claims: {}": ["My {} is broken", "The {} stopped working"],
    "Current offers: {}": ["How much is the {}?", "Can I get a cheaper {}?"],
    "Getting started: {}": ["How do I use this {}?", "I just unpacked my {}"],
    "Recycling scheme: {}": ["Can I throw away an old {}?", "Who takes a used {}?"],
}
PRODUCTS = """laptop kettle bicycle sofa camera drill piano tent fridge mattress drone
oven router kayak blender monitor treadmill projector heater keyboard fan desk speaker
grill printer toaster guitar lamp watch scooter""".split()  # noqa: SIM905

encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def embed(products):
    """Return the questions, the articles, and the positions of their matches."""
    questions, articles, matches = [], [], []
    for product in products:
        for title, phrasings in ARTICLES.items():
            for phrasing in phrasings:
                matches.append([len(questions), len(articles)])
                questions.append(phrasing.format(product))
            articles.append(title.format(product))
    return encoder.encode(questions), encoder.encode(articles), np.array(matches)


# %%
# Train on pairs of a question and its article.
questions, articles, matches = embed(PRODUCTS[:24])
pairs = np.stack([questions[matches[:, 0]], articles[matches[:, 1]]], axis=1)
model = InfoNCE(n_components=128, random_state=0).fit(pairs)

# %%
# Judge it on other products. The embeddings have length 1, so None is the cosine.
asked, stored, relevant = embed(PRODUCTS[24:])
before, after = (
    retrieval_scores(each, asked, gallery=stored, relevant=relevant)
    for each in (None, model)
)
print(f"MRR: {before['mrr']:.2f} before, {after['mrr']:.2f} after")

# %%
# The index takes the encoder's vectors as they are.
index = to_faiss(model)
index.add(stored)
_, found = index.search(encoder.encode(["My guitar is broken"]), 1)
product, title = divmod(found[0, 0], len(ARTICLES))
print(list(ARTICLES)[title].format(PRODUCTS[24 + product]))
