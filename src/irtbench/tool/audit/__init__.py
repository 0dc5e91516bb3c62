"""The audit of a benchmark. `report.py` drives three steps:

1. `analysis.py` screens the items, fits a scale and ranks the models.
2. `findings.py` has a function for each topic, which gives its findings and the tables behind them.
3. `page.py` writes those, with charts, as one HTML file.
"""
