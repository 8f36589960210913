"""What is built on labels: tables, pictures and ids that persist."""
