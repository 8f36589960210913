"""The plain records that the layers pass to one another, and the limits on them."""
