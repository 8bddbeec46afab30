"""`auto`'s log loss on TabArena's tables in arena/, beside the published ones in published.csv. The folds differ.

It reads arena/.
The last section of docs/performance.md says where those tables can be had.
"""

from time import process_time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

import knnbayes
from tests.benchmarks.harness import heading, row
from tests.benchmarks.intervals import table

PEERS = {"tabicl_v2": "TabICLv2", "catboost": "CatBoost", "lightgbm": "LightGBM", "forest": "forest"}


def main(options):
    published = pd.read_csv(options.data / "published.csv", index_col=0).sort_values("train_rows")
    heading("table", "training rows", "auto", *PEERS.values(), "CPU seconds a fold")
    for name in published.index:
        frame, labels = table(options.data, name)
        started = process_time()
        losses = []
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(frame, labels):
            got = knnbayes.fit(frame.iloc[train], labels[train], jobs=1).predict(frame.iloc[test])
            losses.append(log_loss(labels[test], got.probabilities[:, np.argsort(got.classes)]))
        published.loc[name, "auto"] = np.mean(losses)
        shown = (f"{loss:.4f}" for loss in published.loc[name, ["auto", *PEERS]])
        row(name, published.train_rows[name], *shown, (process_time() - started) / 3)

    heading("auto over the peer, as a geometric mean", *PEERS.values())
    logs = -np.log(published[list(PEERS)].div(published.auto, axis=0))
    is_small = published.train_rows < 2500
    for title, chosen in {"under 2,500 rows": logs[is_small], "the others": logs[~is_small], "all": logs}.items():
        row(title, *np.exp(chosen.mean()))
