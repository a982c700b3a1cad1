"""Models that estimate the arms' rewards. A policy turns a model's estimates into choices."""
