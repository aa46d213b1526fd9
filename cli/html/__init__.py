"""HTML for people: the report and the viewer. They show tables and compute nothing."""
