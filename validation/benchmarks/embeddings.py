"""The held-out log loss of the linear classifiers, trained on 500 sentence embeddings.

    python -m validation.benchmarks.embeddings amazonReviewSnippets_GroundTruth.txt

The file is in ``additional_resources/hutto_ICWSM_2014.tar.gz``, in the source distribution of
vaderSentiment 3.3.2. It has sentences from product reviews, each with the mean sentiment that
Hutto and Gilbert's raters gave it, from -4 to 4. The script needs ``onnxruntime``,
``huggingface_hub`` and ``tokenizers<0.23``, downloads all-MiniLM-L6-v2, and takes about a minute.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tokenizers import Tokenizer

from ordstat.sklearn import OrdinalClassifier, OrdinalClassifierCV
from validation import markdown

MODEL = "Xenova/all-MiniLM-L6-v2"
N_TRAIN, N_TEST = 500, 1_500
CLASSIFIERS = {
    "The class shares alone": DummyClassifier(),
    "`StandardScaler`, then `OrdinalClassifier()`": make_pipeline(
        StandardScaler(), OrdinalClassifier()
    ),
    "`OrdinalClassifier()` on the embeddings of length 1": OrdinalClassifier(),
    "`OrdinalClassifierCV()`": OrdinalClassifierCV(),
    "`OrdinalClassifierCV(l1_ratio=1)`": OrdinalClassifierCV(l1_ratio=1),
}


def embed(sentences):
    """Return the mean of each sentence's token vectors, scaled to a length of 1."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def mean_vector(sentence):
        ids = np.array([tokenizer.encode(sentence).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        return network.run(None, inputs)[0][0].mean(axis=0)

    vectors = np.array(list(map(mean_vector, sentences)), float)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main(file):
    lines = Path(file).read_text(encoding="latin1").strip().split("\n")
    chosen = np.random.default_rng(0).permutation(len(lines))[: N_TRAIN + N_TEST]
    _, ratings, sentences = zip(*(lines[j].split("\t")[:3] for j in chosen), strict=True)
    x, y = embed(sentences), np.digitize(np.array(ratings, float), [-1.5, -0.5, 0.5, 1.5])
    rows = []
    for name, classifier in CLASSIFIERS.items():
        probabilities = classifier.fit(x[:N_TRAIN], y[:N_TRAIN]).predict_proba(x[N_TRAIN:])
        rows.append([name, f"{log_loss(y[N_TRAIN:], probabilities):.2f}"])
    print(markdown.table(["Classifier", "Log loss"], rows))


if __name__ == "__main__":
    main(sys.argv[1])
