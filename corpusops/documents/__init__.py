"""Documents as a Dask DataFrame, for cleaning text before a build and looking at it after."""
