"""The napari plug-in, which `napari.yaml` declares. Only `widget` needs napari."""
