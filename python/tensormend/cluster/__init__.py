"""Spreads models or measurement jobs over a Ray cluster: see `python -m tensormend.cluster -h`."""
