"""From a model's answers to its accuracy and, with a bank, its ability.

`scorecard` makes the table of `score`, from `accuracy`, `scoring` (the estimators of ability), `parts` (of a
run), `person_fit` and the bank's `suitability`. `adaptive` and `forms` choose items by their information.
"""
