"""InfoNCE on frozen embeddings: accuracy, speed beside PyTorch, and a million pairs."""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

from metric_learn import InfoNCE, InfoNCE_Supervised
from metric_learn.metrics import retrieval_scores

from .data import archive
from .measure import best_time
from .results import RESULTS, write_table

COMMAND = "make bench-embeddings"
SEEDS = range(3)


def cosine(X):
    return normalize(X.astype(np.float32))


def sides(model, k=None):
    """Return how a model, or the cosine, embeds queries and documents in k columns."""
    embeds = (model.transform_queries, model.transform) if model else (cosine, cosine)
    return [lambda X, embed=embed: cosine(embed(X)[:, :k]) for embed in embeds]


def search_task(data):
    """Return the training pairs, and the MRR of the test queries as a function."""
    train, test = data["split"] == "train", np.flatnonzero(data["split"] == "test")
    queries, documents = data["queries"], data["documents"]
    relevant = np.column_stack([np.arange(len(test)), test])

    def mrr(ask, store):
        options = {"gallery": store(documents), "relevant": relevant}
        return retrieval_scores(None, ask(queries[test]), **options)["mrr"]

    return np.stack([queries[train], documents[train]], axis=1), mrr


def spread(values):
    return f"{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def search_rows(data):
    pairs, mrr = search_task(data)
    for name in ("shared", "query", "separate"):
        models = [InfoNCE(sides=name, random_state=seed).fit(pairs) for seed in SEEDS]
        for k in (None, 64) if name == "shared" else (None,):
            task = f"nl2bash, {name}" + (f", first {k} columns" if k else "")
            yield task, "MRR", mrr(*sides(None, k)), [mrr(*sides(m, k)) for m in models]


def matching_rows(data):
    X, pairs, y = data["X"], data["pairs"], data["pair_y"]
    train, valid, test = (data["split"] == part for part in ("train", "valid", "test"))
    given = {"pairs_val": pairs[valid], "y_val": y[valid]}
    models = [
        InfoNCE(preprocessor=X, random_state=seed).fit(pairs[train], y[train], **given)
        for seed in SEEDS
    ]
    unseen = test & ~np.isin(pairs, pairs[train & (y == 1)]).any(axis=1)
    for name, part in {"all": test, "unseen": unseen}.items():
        first, second = cosine(X)[pairs[part].T]
        scores = [np.sum(first * second, axis=1)] + [
            m.pair_score(pairs[part]) for m in models
        ]
        plain, *learned = (average_precision_score(y[part], s) for s in scores)
        yield f"abt_buy, {name} test pairs", "average precision", plain, learned


def class_rows(data):
    X, y, train = cosine(data["X"]), data["y"], data["split"] == "train"
    models = [
        InfoNCE_Supervised(random_state=seed).fit(X[train], y[train]) for seed in SEEDS
    ]
    plain, *learned = (
        retrieval_scores(m, X[~train], y[~train], gallery=X[train], gallery_y=y[train])
        for m in (None, *models)
    )
    for name, key in {
        "MAP at R": "map_at_r",
        "precision at 1": "precision_at_1",
    }.items():
        yield "banking77", name, plain[key], [scores[key] for scores in learned]


def accuracy():
    rows = []
    tasks = {"nl2bash": search_rows, "abt_buy": matching_rows, "banking77": class_rows}
    for name, task in tasks.items():
        if (data := archive(f"{name}_minilm")) is not None:
            rows += [
                [a, b, f"{plain:.3f}", spread(found)]
                for a, b, plain, found in task(data)
            ]
    write_table("embeddings", ["data", "measure", "cosine", "InfoNCE"], rows, COMMAND)


def curve():
    pairs, mrr = search_task(archive("nl2bash_minilm"))
    sizes = [3, 10, 30, 100, 300, 1000, len(pairs)]
    figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for name in ("shared", "query"):
        found = [
            [
                mrr(
                    *sides(
                        InfoNCE(sides=name, random_state=seed).fit(
                            np.random.default_rng(seed).permutation(pairs)[:n]
                        )
                    )
                )
                for seed in SEEDS
            ]
            for n in sizes
        ]
        print(name, np.round(found, 3).tolist(), flush=True)
        ax.plot(sizes, np.mean(found, axis=1), marker=".", label=f"sides={name!r}")
        ax.fill_between(sizes, np.min(found, axis=1), np.max(found, axis=1), alpha=0.2)
    ax.axhline(mrr(*sides(None)), color="k", linestyle="--", label="cosine")
    ax.set(xscale="log", xlabel="training pairs", ylabel="MRR of held-out queries")
    ax.legend()
    figure.savefig(RESULTS / "embeddings.png", dpi=100)


def plain_pytorch(pairs, seed):
    """Train a Linear layer from the identity, on in-batch negatives, with Adam."""
    import torch
    from torch.nn import functional

    torch.manual_seed(seed)
    pairs = torch.tensor(pairs, dtype=torch.float32)[torch.randperm(len(pairs))]
    n_held, d = len(pairs) // 10, pairs.shape[2]
    layer = torch.nn.Linear(d, d, bias=False)
    torch.nn.init.eye_(layer.weight)
    adam, best, idle = torch.optim.Adam(layer.parameters(), lr=1e-3), 0, 0

    def cosines(queries, documents):
        return (
            functional.normalize(layer(queries))
            @ functional.normalize(layer(documents)).T
        )

    while idle < 3:
        for rows in (n_held + torch.randperm(len(pairs) - n_held)).split(512):
            logits = cosines(pairs[rows, 0], pairs[rows, 1]) / 0.05
            adam.zero_grad()
            functional.cross_entropy(logits, torch.arange(len(rows))).backward()
            adam.step()
        with torch.no_grad():
            table = cosines(pairs[:n_held, 0], pairs[: n_held + 1024, 1])
            score = (1 / (table >= table.diagonal()[:, None]).sum(1)).mean()
        idle = 0 if score > best else idle + 1
        if not idle:
            best, W = score, layer.weight.detach().numpy().copy()
    return [lambda X: cosine(X.astype(np.float32) @ W.T)] * 2


def speed():
    pairs, mrr = search_task(archive("nl2bash_minilm"))
    fits = {
        "InfoNCE": lambda seed: sides(InfoNCE(random_state=seed).fit(pairs)),
        "PyTorch": lambda seed: plain_pytorch(pairs, seed),
    }
    A, found, product = (
        np.ones((2000, 2000), np.float32),
        {name: [] for name in fits},
        [],
    )
    for seed in range(8):  # interleaved, since the machine's speed drifts
        for name, fit in fits.items():
            start = time.perf_counter()
            embeds = fit(seed)
            found[name].append((time.perf_counter() - start, mrr(*embeds)))
        product.append(best_time(lambda: A @ A, 2) * 400e9 / (2 * len(A) ** 3))
    rows = []
    for name, runs in found.items():
        seconds, scores = np.transpose(runs[1:])  # the first pays for imports
        quality = "as above" if name == "InfoNCE" else spread(scores)
        rows.append([name, f"{seconds.mean():.2f}", quality])
    rows.append(["400 GFLOP of float32 product", f"{np.mean(product):.2f}", ""])
    write_table("embeddings_speed", ["fit on nl2bash", "seconds", "MRR"], rows, COMMAND)


def million(n=1_000_000, d=384):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0].astype(np.float32)
    noise = np.geomspace(1.5, 30, d, dtype=np.float32)

    def draw(size):
        documents, errors = rng.standard_normal((2, size, d), np.float32)
        return np.stack(
            [cosine(X @ rotation) for X in (documents + noise * errors, documents)],
            axis=1,
        )

    with tempfile.TemporaryDirectory() as folder:
        pairs = np.lib.format.open_memmap(
            Path(folder, "pairs.npy"), "w+", np.float16, (n, 2, d)
        )
        for start in range(0, n, 10_000):
            pairs[start : start + 10_000] = draw(10_000)
        tracemalloc.start()
        start = time.perf_counter()
        model = InfoNCE(random_state=0).fit(pairs)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    test, relevant = draw(2000), np.tile(np.arange(2000)[:, None], 2)
    plain, learned = (
        retrieval_scores(m, test[:, 0], gallery=test[:, 1], relevant=relevant)["mrr"]
        for m in (None, model)
    )
    header = ["float16 memmap", "seconds", "peak MB", "MRR: cosine", "InfoNCE"]
    row = [
        f"{n:,} pairs × {d}",
        f"{seconds:.0f}",
        f"{peak / 2**20:.0f}",
        f"{plain:.3f}",
        f"{learned:.3f}",
    ]
    write_table("embeddings_million", header, [row], COMMAND)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, curve, speed, million)}
    for name in sys.argv[1:] or parts:
        if name == "million" or archive("nl2bash_minilm") is not None:
            parts[name]()
