"""Publish a job's outputs safely, and record what each was made from."""
