"""Space-filling designs: runs that lie far apart, whatever the model."""
