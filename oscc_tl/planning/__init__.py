"""settings + facts of the data and the model → Plan. Nothing here reads a file or needs Keras."""
