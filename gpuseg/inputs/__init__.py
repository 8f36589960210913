"""Whatever users pass, checked: pictures, label images, and samples as intensities."""
