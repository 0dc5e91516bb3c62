"""Is one model better than another? Paired differences in accuracy, which need no bank.

`compare`, the release `gate` and the `ranks` all read the statistics in `pairs`, whose formulas are in
`intervals`. `noise` splits an error bar between the items and the reruns.
"""
