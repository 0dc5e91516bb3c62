"""What is wrong with a benchmark: suspect, blind and copied items, erratic models, saturation and SMART."""
