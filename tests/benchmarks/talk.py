"""The comparison in Friel and Pettitt's talk, over 20 splits, with the other models and methods beside it.

It reads papers/.
The last section of docs/performance.md says where those tables can be had.
"""

from tests.benchmarks.accuracy import TALK_ERRORS, TRAINING_ROWS
from tests.benchmarks.harness import heading, knnbayes_rows, row

TALK_KNN = {
    "pima": 33,
    "glass": 40,
    "iris": 5,
    "crabs": 17,
    "wine": 5,
    "olive": 5,
    "oliveoil_nir": "27-33",
    "meat_nir": 35,
}
MODELS = ("dnn", "dnn:pseudo", "bknn", "pknn")


def main(options):
    heading("table", "talk: knn", "talk: dnn", "knn vote", *MODELS)
    for table, (talk_dnn, _) in TALK_ERRORS.items():
        split = ["--train-size", TRAINING_ROWS[table]] if table in TRAINING_ROWS else ["--train-fraction", 0.25]
        command = ["crossval", options.data / "papers" / f"{table}.csv", *split, "--repeats", 20, "--seed", 1]
        scores = knnbayes_rows(*command, "--model", "knn", "--no-calibrate")
        scores += knnbayes_rows(*command, "--no-intercepts", *(f"--model={model}" for model in MODELS))
        row(table, TALK_KNN[table], talk_dnn, *(f"{100 * float(score['error']):.1f}" for score in scores))
