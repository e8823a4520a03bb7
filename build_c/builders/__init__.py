"""Sources, plan, run, shards: one path for every suite."""
