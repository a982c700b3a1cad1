"""What is believed about the arms. A policy turns a model's beliefs into choices."""
