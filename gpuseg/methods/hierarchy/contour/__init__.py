"""The contour criterion, which merges the neighbours that people would be least likely to draw a boundary between."""
