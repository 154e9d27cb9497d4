"""The record of a run, split by what it records. The report knows this and nothing else."""
