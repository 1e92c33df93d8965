"""Readers and writers of table files. They find the header and the data rows, and never parse a feature."""
