"""What is built on labels: tables, polygons, pictures and ids that persist."""
