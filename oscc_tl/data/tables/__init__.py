"""Reading the tables that people keep: CSV files, workbooks and manifests."""
