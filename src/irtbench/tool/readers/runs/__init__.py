"""What every log becomes, a `Run`, and the steps from runs to the long table."""
