"""The napari plug-in, which `napari.yaml` declares. Only `widget` and `features` need napari."""
