"""
Adapting a sentence encoder
===========================

A general encoder ranks sentences by their topic. This help desk wants them ranked by
what the customer asks for, whatever the product. A linear metric on the frozen
embeddings learns that, and carries over to products and phrasings it has not seen.

The sentences are made from templates. The example needs ``sentence-transformers`` and
downloads all-MiniLM-L6-v2, so the manual's build does not run it.
"""

import matplotlib.pyplot as plt
from sentence_transformers import SentenceTransformer

from metric_learn import NCA
from metric_learn.metrics import retrieval_scores
from metric_learn.plot import EmbeddingDisplay

REQUESTS = {
    "refund": [
        "I want my money back for the {}",
        "Please refund the {}",
        "Can I return the {} and be repaid?",
        "Reimburse me for this {}",
    ],
    "delivery": [
        "Where is my {}?",
        "The {} has not arrived yet",
        "When will you ship the {}?",
        "I am still waiting for the {} to be delivered",
    ],
    "fault": [
        "My {} is broken",
        "The {} stopped working",
        "Something is wrong with the {}",
        "This {} is defective",
    ],
    "price": [
        "How much is the {}?",
        "What does the {} cost?",
        "Is there a discount on the {}?",
        "Tell me the price of a {}",
    ],
}
SEEN = ["laptop", "kettle", "bicycle", "sofa", "camera", "drill", "piano", "tent"]
UNSEEN = ["printer", "toaster", "guitar", "lamp", "watch", "scooter"]

encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def embed(products, phrasings):
    sentences, labels = [], []
    for request, templates in REQUESTS.items():
        for template in templates[phrasings]:
            sentences += map(template.format, products)
            labels += [request] * len(products)
    return encoder.encode(sentences, normalize_embeddings=True), labels


train, test = embed(SEEN, slice(3)), embed(UNSEEN, slice(None))
nca = NCA().fit(*train)
for name, model in {"Encoder": None, "Encoder and NCA": nca}.items():
    print(f"{name}: MAP@R {retrieval_scores(model, *test)['map_at_r']:.2f}")

EmbeddingDisplay.from_estimator(nca, *test)
plt.show()
