"""The region adjacency graph and the priority queues that the merging criteria share."""
