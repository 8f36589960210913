"""The finished hierarchy, a dendrogram of merges, and the ways to cut it into regions."""
