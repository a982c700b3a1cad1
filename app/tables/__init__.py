"""Pools and run sheets as files. Every table that a user brings is read here."""
