"""Tables of scores. One is read only if its header, or the user, settles the model, the item and the score.

`sheets.py` opens a file of any kind, `columns.py` says which column is which, and `layouts.py` hands the
table to `long.py` or `wide.py`. Both return a `LongTable`.
"""
