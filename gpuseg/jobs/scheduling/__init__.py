"""Decide when and where each file of a job runs, within the cores and the memory."""
