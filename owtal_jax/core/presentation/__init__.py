"""What people read: text tables, HTML pages, and the files that `predict` writes."""
