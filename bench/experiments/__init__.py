"""Reruns of the experiments in the two papers. docs/experiments.md discusses the results."""
