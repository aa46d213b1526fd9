"""The report's first page. Each kind of sentence is a pure function of a table's rows."""
