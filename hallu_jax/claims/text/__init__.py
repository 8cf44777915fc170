"""Reads text: its sentences, records, tables, values and word overlap."""
