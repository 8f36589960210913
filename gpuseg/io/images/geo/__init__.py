"""Geographic files, which GDAL reads through rasterio. That loads slowly, so it is imported only when needed."""
