"""The sampled test: items drawn with known probabilities, and the decisions built on them.

Each step predicts every item's score (`predictor`), draws an item (`draws`), updates the estimate and its
interval (`estimator`), and sees whether to stop (`sampled_test`, `gate` or `race`).
"""
