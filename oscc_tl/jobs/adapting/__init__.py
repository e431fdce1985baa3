"""`adapt`: a run fitted to another laboratory, where its cases show that this helps."""
