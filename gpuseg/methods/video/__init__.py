"""Methods for clips: `stream` segments each frame alone, and `follow` keeps each region's id from frame to frame."""
