"""The sets that `--data` knows by name: the synthetic demo and the public ones."""
