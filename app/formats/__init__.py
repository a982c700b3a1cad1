"""Bytes to tables and documents, and back: CSV, `.xlsx`, Parquet, Arrow, `.npy`, JSON and forms."""
