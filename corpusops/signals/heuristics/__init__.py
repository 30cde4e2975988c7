"""Gopher's and FineWeb's quality rules, and the measures behind them."""
