"""What people read: text tables, the report, and the files that `predict` writes."""
