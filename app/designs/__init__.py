"""The routes and worker jobs that find designs, score them, and analyse their results."""
