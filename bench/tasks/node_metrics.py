"""Scores of a node classifier, from its logits. `labels` is a class a node, or a row of 0s and 1s.

scikit-learn is imported late: it takes a second, and accuracy does not need it.
"""

import numpy as np

RANKING_METRICS = ("roc-auc", "average-precision")


def node_score(metric: str, outputs: np.ndarray, labels: np.ndarray) -> float:
    if metric in RANKING_METRICS:
        return _ranking_score(metric, outputs, labels)
    predicted = outputs.argmax(axis=1) if labels.ndim == 1 else outputs > 0
    if metric == "macro-f1":
        from sklearn.metrics import f1_score

        return float(f1_score(labels, predicted, average="macro", zero_division=0))
    if labels.ndim == 1:  # where micro-F1 is the accuracy
        return float(np.mean(predicted == labels))
    true = labels > 0
    return float(2 * np.sum(predicted & true) / max(predicted.sum() + true.sum(), 1))


def rankable_classes(labels: np.ndarray, num_classes: int) -> np.ndarray:
    """The classes that some nodes have and others lack. Of two classes, only 1, the positive."""
    counts = np.bincount(labels, minlength=num_classes) if labels.ndim == 1 else labels.sum(axis=0)
    classes = np.flatnonzero((counts > 0) & (counts < len(labels)))
    return classes[1:] if labels.ndim == 1 and num_classes == 2 else classes


def _ranking_score(metric: str, outputs: np.ndarray, labels: np.ndarray) -> float:
    """The metric's mean over the classes, each ranked against the rest."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    score = roc_auc_score if metric == "roc-auc" else average_precision_score
    if labels.ndim == 2:
        pairs = ((labels[:, c], outputs[:, c]) for c in rankable_classes(labels, labels.shape[1]))
    else:
        # Log-odds rank as probabilities do, and do not round to a tie at 1.
        logits = outputs.astype(np.float64)
        pairs = (
            (labels == c, logits[:, c] - np.logaddexp.reduce(np.delete(logits, c, axis=1), axis=1))
            for c in rankable_classes(labels, outputs.shape[1])
        )
    return float(np.mean([score(truth, ranks) for truth, ranks in pairs]))
