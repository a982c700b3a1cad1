"""Readers and writers of file formats: CSV, `.xlsx`, Parquet, Arrow, `.npy`, JSON and forms."""
