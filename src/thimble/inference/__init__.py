"""Running a trained model on new images, and exporting it."""
