"""Classification: unordered classes, by softmax and cross-entropy."""
