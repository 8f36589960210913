"""Run one task on many files: names for the outputs, resuming, the report, and threads or a Dask cluster."""
