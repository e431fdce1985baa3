"""How each task reads in a table of cases: what is shown, and how wrong each case is."""
