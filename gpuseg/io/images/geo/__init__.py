"""Geographic files, which GDAL reads through rasterio. Only `gdal` and `rasters` import it, since that is slow."""
