"""Pictures, summaries in words and HTML reports."""
