"""Studies: experiments that are planned in rounds, and keep their runs, results and analysis."""
