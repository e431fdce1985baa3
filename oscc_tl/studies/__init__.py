"""Studies: several ways of training, called arms, each run with several seeds and compared."""
