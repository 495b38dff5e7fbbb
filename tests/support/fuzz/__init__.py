"""Fuzz targets. Each module has `seeds()`, and a `check(data)` that raises at any fault."""

TARGETS = "requests", "batches", "sasl", "recovery"
