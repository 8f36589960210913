name: gpuseg
display_name: gpuseg
categories: [Segmentation]
contributions:
  commands:
    - id: gpuseg.regions
      title: Segment a layer by region merging
      python_name: gpuseg.napari.widget:RegionsWidget
  widgets:
    - command: gpuseg.regions
      display_name: Regions
