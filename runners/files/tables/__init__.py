"""Tables in CSV, JSON Lines, Parquet and workbooks."""
