# For each true class, the cost of predicting another. A mistake that is not listed costs 1.
malignant: {benign: 10}
